// Loaded with --import. It takes the trackers out of a server that is started with them.
import { Tracking } from '#workflows';

if (!Tracking.prototype.follow) throw new Error('This benchmark no longer fits the server.');
Tracking.prototype.follow = async () => undefined;
