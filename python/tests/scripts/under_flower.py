"""Flower's own server and clients: `server ADDRESS` or `client ADDRESS ROWS`. The server leaves flower.npz."""

import sys

import flwr
import numpy as np
from flower_client import Client

role, address = sys.argv[1:3]


def config(server_round):
    return {"lr": 0.1, "steps": 5, "server_round": server_round}


def mean_error(results):
    return {"mae": np.average([metrics["mae"] for _, metrics in results], weights=[rows for rows, _ in results])}


if role == "client":
    flwr.client.start_client(server_address=address, client=Client(int(sys.argv[3])).to_client(), insecure=True)
else:
    last = []

    def keep(server_round, parameters, config):
        last[:] = parameters

    strategy = flwr.server.strategy.FedAvg(
        on_fit_config_fn=config, evaluate_fn=keep, evaluate_metrics_aggregation_fn=mean_error
    )
    history = flwr.server.start_server(server_address=address, config=flwr.server.ServerConfig(3), strategy=strategy)
    np.savez("flower.npz", *last, loss=history.losses_distributed[-1][1], mae=history.metrics_distributed["mae"][-1][1])
