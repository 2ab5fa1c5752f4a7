import { EntenteError } from '#core';

/** The party cannot answer this task, but stays for the next. The message ends "does not count, because ...". */
export class SitOut extends EntenteError {}
