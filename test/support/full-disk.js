// For `--import`: from the moment that a path holding FULL_AT is written, no file can be made, as on a full disk.
import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';

const { openSync } = fs;
let isFull = false;

fs.openSync = (path, flags, mode) => {
  const makes = String(flags).startsWith('w');
  isFull ||= makes && String(path).includes(process.env.FULL_AT);
  if (isFull && makes) throw Object.assign(new Error('no space left on device'), { code: 'ENOSPC' });
  return openSync(path, flags, mode);
};
syncBuiltinESMExports();
