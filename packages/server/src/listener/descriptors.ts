import { resolve } from 'node:path';
import protobuf from 'protobufjs';
import descriptor from 'protobufjs/ext/descriptor.js';
import { packagePath } from '#core';

interface MessageDescriptor {
  name: string;
  field: { typeName: string }[];
  nestedType: MessageDescriptor[];
  options: { mapEntry: boolean } | null;
}

/** protobufjs leaves "Entry" off the name of a map's entry type, and tools written in Go then refuse the whole file. */
function nameMapEntries(message: MessageDescriptor): void {
  for (const nested of message.nestedType) {
    nameMapEntries(nested);
    if (!nested.options?.mapEntry) continue;
    const name = `${nested.name.replace(/_+(.)/g, (_, first: string) => first.toUpperCase()).replace(/Entry$/, '')}Entry`;
    for (const field of message.field) if (field.typeName === nested.name) field.typeName = name;
    nested.name = name;
  }
}

/** Encoded `FileDescriptorProto`s for these files, whose paths are absolute or under proto/, and for their imports. */
export function describeFiles(paths: readonly string[]): Uint8Array[] {
  const root = new protobuf.Root();
  root.resolvePath = (_, path) => resolve(packagePath('proto'), path);
  root.loadSync([...paths], { keepCase: true }).resolveAll();
  const { file: files } = root.toDescriptor('proto3') as unknown as { file: { messageType: MessageDescriptor[] }[] };
  return files.map((file) => {
    file.messageType.forEach(nameMapEntries);
    return descriptor.FileDescriptorProto.encode(file).finish();
  });
}
