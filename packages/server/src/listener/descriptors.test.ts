import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import descriptor from 'protobufjs/ext/descriptor.js';
import { expect, test } from 'vitest';
import { ROOT } from '../../../../test/support/command.js';
import { describeFiles } from './descriptors.js';

/** Every message's name and fields, nested ones included. */
function outline(messages, scope = '') {
  return messages.flatMap(({ name, field, nestedType }) => [
    ...field.map((one) => `${scope}${name} ${one.number} ${one.name} ${one.type} ${one.typeName.split('.').at(-1)}`),
    ...outline(nestedType, `${scope}${name}.`),
  ]);
}

test('reflection describes the messages as the protobuf compiler does', () => {
  const paths = ['entente/v1/federation.proto', 'entente/v1/identity.proto'];
  const flags = ['--as-file-descriptor-set', '-o', '-', ...paths.flatMap((path) => ['--path', `proto/${path}`])];
  const compiled = execFileSync(join(ROOT, 'node_modules/.bin/buf'), ['build', ...flags], { cwd: ROOT });
  const [ours, theirs] = [
    describeFiles(paths).map((bytes) => descriptor.FileDescriptorProto.decode(bytes)),
    descriptor.FileDescriptorSet.decode(compiled).file,
  ].map((files) => outline(files.flatMap((file) => file.messageType)).sort());
  expect(ours).toEqual(theirs);
  expect(ours.join()).toContain('Result.OwnMeasuresEntry');
});
