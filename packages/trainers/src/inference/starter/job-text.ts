import { counted, listOf, printable, quote, SMALLEST_CELL, type Column } from '#core';
import type { Study } from './study.js';

/** JSON's strings are also YAML's. */
export const yamlText = (value: string): string => printable(JSON.stringify(value));

/** Enough optimizer steps for a small table, and few enough for a large one. */
function scheduleFor(rows: number): { rounds: number; epochs: number; batch: number; lr: number; decay: number } {
  const batch = Math.min(256, Math.max(16, 2 ** Math.round(Math.log2(rows / 64))));
  const epochs = Math.ceil(8 / Math.ceil(rows / batch));
  // Weight decay matters where there are few rows to hold the net in check.
  return { rounds: 30, epochs, batch, lr: 0.005, decay: Number(Math.min(1, 100 / rows).toPrecision(1)) };
}

function netLines({ schema, spread, declaredClasses }: Study): string[] {
  const { task, classes, rowShape } = schema;
  const hidden = [
    `  - { layer: Linear, out_features: ${rowShape[0]! > 32 ? 64 : 32} } # The input size follows from the columns.`,
    '  - { layer: ReLU }',
  ];
  const names = listOf(classes.map(quote));
  const caveat = declaredClasses
    ? []
    : ['  # If other parties have further classes, run init again with --class for each.'];
  if (task === 'binary') {
    const last = `  - { layer: Linear, out_features: 1 } # High for ${quote(classes[1]!)}, low for ${quote(classes[0]!)}.`;
    return [...hidden, ...caveat, last, 'loss: { loss_fn: BCEWithLogitsLoss }'];
  }
  if (task === 'multi') {
    const last = `  - { layer: Linear, out_features: ${classes.length} } # One for each class: ${names}.`;
    return [...hidden, ...caveat, last, 'loss: { loss_fn: CrossEntropyLoss }'];
  }
  const deviation = Number(spread!.deviation.toPrecision(2));
  const unit = 10 ** (Math.floor(Math.log10(deviation)) - 1);
  const mean = Number((Math.round(spread!.mean / unit) * unit).toPrecision(9));
  return [
    ...hidden,
    '  - { layer: Linear, out_features: 1 }',
    "  # This fixed layer turns outputs near 0 into the label's units. It shows every party the label's rough",
    '  # deviation and mean in this table.',
    '  - layer: Linear',
    '    out_features: 1',
    '    frozen: true',
    '    initializer:',
    `      weight: { init_func: constant, param: { val: ${deviation} } }`,
    `      bias: { init_func: constant, param: { val: ${mean} } }`,
    // Adam squares the gradient, which under MSE grows with the deviation's square and would leave float32's range.
    `loss: { loss_fn: ${deviation > 1e8 ? 'L1Loss' : 'MSELoss'} }`,
  ];
}

function datasetLines({ rows, schema, id, ignored, categorical, declared, missing }: Study): string[] {
  const ignore = [...ignored].filter(([name]) => name !== id);
  return [
    'dataset:',
    '  name: table',
    `  label: ${yamlText(schema.label)}`,
    ...(schema.classes.length > 0 ? [`  classes: [${schema.classes.map(yamlText).join(', ')}]`] : []),
    ...(id === undefined ? [] : [`  id: ${yamlText(id)} # It names the rows in predictions, and is not a feature.`]),
    ...(ignore.length > 0 ? ['  ignore: # Every other column is a feature.'] : []),
    ...ignore.map(([name, reason]) => `    - ${yamlText(name)} # Because ${printable(reason)}.`),
    ...(categorical.length > 0
      ? [`  categorical: [${categorical.map(yamlText).join(', ')}] # Codes, not amounts.`]
      : []),
    ...(missing.length > 0
      ? [`  missing: [${missing.map(yamlText).join(', ')}] # These stand for an empty cell.`]
      : []),
    rows < SMALLEST_CELL
      ? '  scale: none # A party with so few rows does not give the sums that standard needs.'
      : "  scale: standard # With the federation's mean and deviation of each column.",
    ...declaredLines(declared.filter(({ name }) => !ignored.has(name))),
  ];
}

function declaredLines(columns: readonly Column[]): string[] {
  const rounded = (value: number, unit: number): number => Number((Math.round(value / unit) * unit).toPrecision(15));
  const section = (key: string, kind: Column['kind']): string[] => {
    const lines = columns
      .filter((column) => column.kind === kind)
      .map((column) => {
        const start = `    ${yamlText(column.name)}: `;
        if (column.kind === 'category') return `${start}[${column.categories.map(yamlText).join(', ')}]`;
        const unit = 10 ** (Math.floor(Math.log10(column.deviation)) - 1);
        return `${start}{ mean: ${rounded(column.mean, unit)}, deviation: ${rounded(column.deviation, unit)} }`;
      });
    const why = "A party may have too few rows to tell these. They are this table's, and every party will see them.";
    return lines.length > 0 ? [`  ${key}: # ${why}`, ...lines] : [];
  };
  return [...section('categories', 'category'), ...section('scaling', 'number')];
}

export function partyLines(parties: readonly string[] = ['north', 'south']): string[] {
  return [
    '# Who may join `entente server`, which writes an invite for each. `entente simulate` takes them from its flags.',
    `parties: [${[...new Set(parties)].map(yamlText).join(', ')}]`,
  ];
}

/** A commented job in YAML that should train well on the table. */
export function starterJob(study: Study, parties?: readonly string[]): string {
  const { rows, schema, spread } = study;
  const { rounds, epochs, batch, lr, decay } = scheduleFor(rows);
  // Adam's usual eps would drown the gradients of labels that hardly vary.
  const eps = spread && spread.deviation < 0.1 ? `, eps: ${(1e-8 * spread.deviation ** 2).toPrecision(1)}` : '';
  const kind =
    schema.task === 'regression' ? 'a number' : `one of ${counted(schema.classes.length, 'class', 'classes')}`;
  const lines = [
    `# Predicts ${quote(schema.label)}, ${kind}. The sizes suit about ${counted(rows, 'row')} at each party.`,
    '',
    ...partyLines(parties),
    `rounds: ${rounds} # In each, every party trains, and the server averages their models.`,
    ...(schema.task === 'multi' && schema.classes.length === 2 ? ['task: multi'] : []),
    '',
    ...datasetLines(study),
    '',
    "# Layers, losses and optimizers have PyTorch's names and arguments.",
    'nn_define:',
    ...netLines(study),
    `optimizer: { optimizer: AdamW, lr: ${lr}, weight_decay: ${decay}${eps} }`,
    `trainer: { name: fedavg, local_epochs: ${epochs}, batch_size: ${batch} }`,
  ];
  return `${lines.join('\n')}\n`;
}
