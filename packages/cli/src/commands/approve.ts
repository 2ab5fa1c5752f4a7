import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { ConsentFolder, consentId } from '#client';
import { EntenteError, quote } from '#core';
import { PARTY_FILE } from '#protocol';
import { describeWaitingJob } from '#workflows';
import { canAsk, confirm } from '../confirm.js';
import type { Context } from '../context.js';

interface Options {
  readonly state: string;
  readonly request?: string;
  readonly yes?: boolean;
}

/** `entente approve`. */
export async function run(_: readonly string[], { state, request, yes }: Options, { print }: Context): Promise<void> {
  if (!existsSync(join(state, PARTY_FILE))) {
    throw new EntenteError('folder', `${state} is not a party's state folder. Give the --state that its client has.`);
  }
  const folder = new ConsentFolder(state);
  const waiting = await folder.waiting();
  if (!waiting) {
    const message = `No job waits for approval in ${state}. One does once the client has connected and its log says so.`;
    throw new EntenteError('usage', message);
  }
  if (request !== undefined && request !== consentId(waiting)) {
    const message = `The request ${quote(request)} is not the one that waits: the server has offered another job since. Read that one with \`entente status\`.`;
    throw new EntenteError('usage', message);
  }
  print(describeWaitingJob(waiting));
  if (!yes && canAsk() && !(await confirm('Approve it?'))) throw new EntenteError('stopped', 'Nothing was approved.');
  await folder.approve(waiting);
  print('Approved, with any later job that asks for no more. A client that is running goes on by itself.');
}
