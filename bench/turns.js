// A shared host's speed drifts within seconds, by more than the small costs that some suites look for. So their sides
// run together, in short turns: one side's processes run while the others' are stopped, and all meet the same drift.

/** Long beside a wait for the disk, which would otherwise pass unseen in another side's turn. */
const TURN_MS = 400;

class Side {
  held = false;
  done = false;
  #group;
  #spent = 0;
  #since;

  /** The milliseconds that its turns have had so far. */
  now() {
    return this.#spent + (this.#since === undefined ? 0 : performance.now() - this.#since);
  }

  /** Takes charge of a process that was spawned `detached`, and of its children. */
  adopt(pid) {
    this.#group = pid;
    if (this.#since === undefined) this.signal('SIGSTOP');
  }

  /** Gets no more turns until every side has called this, so that their timed parts begin together. */
  hold() {
    this.held = true;
    this.pause();
  }

  resume() {
    this.#since = performance.now();
    this.signal('SIGCONT');
  }

  pause() {
    this.signal('SIGSTOP');
    [this.#spent, this.#since] = [this.now(), undefined];
  }

  signal(name) {
    try {
      if (this.#group && !this.done) process.kill(-this.#group, name);
    } catch (error) {
      if (error.code !== 'ESRCH') throw error;
    }
  }
}

/** Runs each action with a `Side` of its own, and gives their results. */
export async function inTurns(actions) {
  const sides = actions.map(() => new Side());
  let turn = 0;
  const pass = () => {
    const live = sides.filter(({ done }) => !done);
    if (live.every(({ held }) => held)) for (const side of live) side.held = false;
    for (const side of live) side.pause();
    const ready = live.filter(({ held }) => !held);
    ready[turn++ % ready.length]?.resume();
  };
  const timer = setInterval(pass, TURN_MS);
  // Detached processes do not hear the terminal's Ctrl-C.
  const killAll = () => sides.forEach((side) => side.signal('SIGKILL'));
  const interrupt = () => {
    killAll();
    process.exit(130);
  };
  process.once('SIGINT', interrupt);
  pass();
  try {
    return await Promise.all(
      actions.map(async (action, i) => {
        const result = await action(sides[i]);
        sides[i].done = true;
        return result;
      }),
    );
  } finally {
    clearInterval(timer);
    process.off('SIGINT', interrupt);
    killAll();
  }
}
