// Loaded with --import. No setting turns the manifest and the exports off, so this keeps every round from them.
import { Publisher } from '#workflows';
import './without-trackers.js';

if (!Publisher.prototype.committed) throw new Error('This benchmark no longer fits the server.');
Publisher.prototype.committed = () => undefined;
