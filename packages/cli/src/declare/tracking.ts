import { InvalidArgumentError, type Command } from 'commander';
import type { JsonObject } from '#core';
import type { TrackerChoices } from '#tracking';
import { action } from '../action.js';
import { seconds, wholeNumber } from './flags.js';

/** For a repeatable `NAME` or `NAME={"key": "value"}`. */
function tracker(text: string, earlier: TrackerChoices = {}): TrackerChoices {
  const [, name, settings] = /^([^=]+)(?:=(\{.*\}))?$/s.exec(text) ?? [];
  if (name !== undefined && Object.hasOwn(earlier, name)) throw new InvalidArgumentError(`${name} is given twice.`);
  try {
    if (name !== undefined) return { ...earlier, [name]: settings ? (JSON.parse(settings) as JsonObject) : true };
  } catch {
    // The error below says what is wanted.
  }
  throw new InvalidArgumentError('Give it as NAME, or with settings in JSON as NAME={"key":"value"}.');
}

function withChoiceFlags(command: Command): Command {
  return command
    .option('--mlflow [uri]', 'log to this MLflow server, or to the one in MLFLOW_TRACKING_URI')
    .option('--mlflow-experiment <name>', 'the MLflow experiment, which is made if it is missing')
    .option('--tracker <name[=json]>', 'log to a tracker plugin (repeatable)', tracker)
    .option('--tracker-wait <seconds>', 'how long the end waits for a tracker that is behind', seconds);
}

export function withServerTrackerFlags(command: Command): Command {
  return withChoiceFlags(command)
    .option('--no-mlflow', 'ignore MLFLOW_TRACKING_URI')
    .option('--no-tensorboard', 'write no TensorBoard files');
}

export function withOwnTrackerFlags(command: Command): Command {
  return withChoiceFlags(command).option('--tensorboard', 'write TensorBoard files into the folder');
}

export function withPartyTrackerChoice(command: Command): Command {
  const help = "log each party's own steps to tensorboard, mlflow or a plugin (repeatable)";
  return command.option('--party-tracker <name[=json]>', help, tracker);
}

const PRIVATE_HELP = "under differential privacy, give a party's own measures to trackers outside its folder too";

export function withStepFlags(command: Command): Command {
  return command
    .option('--track-every <steps>', "log every so many of a party's steps (default: 1)", wholeNumber)
    .option('--track-private', PRIVATE_HELP);
}

export function declareTrack(program: Command): void {
  const command = program
    .command('track')
    .description('send a tracker what it lacks of an earlier run')
    .argument('<dir>', "a run folder or a party's state folder");
  withOwnTrackerFlags(command)
    .option('--track-private', PRIVATE_HELP)
    .action(action(() => import('../commands/track.js')));
}
