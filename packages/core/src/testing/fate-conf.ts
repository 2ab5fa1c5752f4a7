/** A conf for one guest and two hosts. `nn` changes the Homo-NN component, and `param` its trainer's parameters. */
export function fateConf({ nn = {}, param = {}, common = {}, role = {}, ...top } = {}) {
  const linear = {
    bias: true,
    device: null,
    dtype: null,
    in_features: 2,
    out_features: 3,
    layer: 'Linear',
    initializer: {},
  };
  const component = {
    trainer: { trainer_name: 'fedavg_trainer', param: { epochs: 6, secure_aggregate: false, ...param } },
    nn_define: { '0-0': linear },
    loss: { weight: null, size_average: null, reduce: null, reduction: 'mean', loss_fn: 'CrossEntropyLoss' },
    optimizer: { lr: 0.05, optimizer: 'Adam', config_type: 'pytorch' },
    ...nn,
  };
  return {
    dsl_version: 2,
    initiator: { role: 'guest', party_id: 11 },
    role: { guest: [11], host: [12, 13], arbiter: [12] },
    component_parameters: { common: { net_0: component, ...common }, role },
    ...top,
  };
}
