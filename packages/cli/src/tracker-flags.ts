import { EntenteError } from '#core';
import type { TrackerChoices, TrackingOptions } from '#tracking';

/** The trackers that the flags ask for. Naming an experiment asks for MLflow too. */
export function trackingOf(flags: TrackerFlags): TrackingOptions {
  const { tensorboard, mlflow, mlflowExperiment: experiment, tracker: named = {}, trackerWait } = flags;
  if (mlflow === false && experiment !== undefined) throw contradiction('mlflow', '--mlflow-experiment');
  for (const name of ['mlflow', 'tensorboard'] as const)
    if (flags[name] === false && named[name]) throw contradiction(name, `--tracker ${name}`);
  const given = mlflow === false ? false : mlflow !== undefined || experiment !== undefined || named.mlflow;
  const settings = {
    ...(typeof named.mlflow === 'object' && named.mlflow),
    ...(typeof mlflow === 'string' && { uri: mlflow }),
    ...(experiment !== undefined && { experiment }),
  };
  const trackers = { ...named, tensorboard: named.tensorboard ?? tensorboard, mlflow: given && settings };
  return { trackers, trackerWait };
}

/** The server has only --no-tensorboard, so a true there is the default and nobody's wish. */
export function serverTrackingOf(flags: TrackerFlags): TrackingOptions {
  return trackingOf({ ...flags, tensorboard: flags.tensorboard === false ? false : undefined });
}

/** A simulation's parties have only the trackers that are named for them. MLflow is by default the server's. */
export function simulatedTrackingOf(flags: TrackerFlags & PartyTrackerFlags): TrackingOptions {
  const { partyTracker: named = {}, trackerWait, trackEvery, trackPrivate } = flags;
  if (!flags.partyTracker && (trackEvery !== undefined || trackPrivate)) {
    const message = `${trackPrivate ? '--track-private' : '--track-every'} is for the parties' own trackers, and they have none. Name one, as with --party-tracker tensorboard.`;
    throw new EntenteError('usage', message);
  }
  const servers = trackingOf(flags).trackers?.mlflow;
  return { trackers: { ...named, ...(named.mlflow === true && servers && { mlflow: servers }) }, trackerWait };
}

function contradiction(tracker: string, flag: string): EntenteError {
  return new EntenteError('usage', `--no-${tracker} turns off what ${flag} asks for. Leave one of them out.`);
}

export interface TrackerFlags {
  readonly tensorboard?: boolean;
  readonly mlflow?: boolean | string;
  readonly mlflowExperiment?: string;
  readonly tracker?: TrackerChoices;
  readonly trackerWait?: number;
}

export interface PartyTrackerFlags {
  /** Only `simulate` has it. */
  readonly partyTracker?: TrackerChoices;
  readonly trackEvery?: number;
  readonly trackPrivate?: boolean;
}
