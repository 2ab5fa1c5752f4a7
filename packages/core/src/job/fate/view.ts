import type { JsonObject } from '../../json.js';

/** A part of the conf, with the path to it for messages. */
export interface Located<T = JsonObject> {
  readonly value: T;
  readonly place: string;
}

/** The Homo-NN component's fields as one party or the arbiter sees them. Each is replaced whole by an override. */
export interface View {
  trainer_name?: Located<string>;
  trainer_param?: Located;
  dataset_name?: Located<string>;
  dataset_param?: Located;
  torch_seed?: Located<number>;
  nn_define?: Located<Readonly<Record<string, JsonObject>>>;
  loss?: Located;
  optimizer?: Located;
  /** The label column, where a data_transform component parses the table. */
  label_name?: Located<string>;
}

export interface Views {
  /** The guest and the hosts, by their names in the job. */
  readonly parties: ReadonlyMap<string, View>;
  readonly arbiter: View;
}
