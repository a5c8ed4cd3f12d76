"""Times every feature, beside any peers, and prints Markdown. `make speed` runs it.

Usage: benchmark.py JAX_PYTHON [SECTION...]
JAX_PYTHON is the Python of an environment with jax and gymnax, which needs an older Gymnasium.
"""

import sys
from functools import partial

import door_rows
import feature_rows
import peer_rows
import sb3_rows
import scale_rows
import train_rows
import watching_rows


def main(jax_python: str, *chosen: str) -> None:
    peers = {
        "single": peer_rows.single_envs,
        "switching": peer_rows.switching,
        "vector": partial(peer_rows.vector_envs, jax_python),
        "sb3": sb3_rows.rows,
        "sga": partial(peer_rows.compiled_sga, jax_python),
        "tabular": peer_rows.compiled_tabular,
        "train": train_rows.rows,
        "doors": partial(door_rows.rows, jax_python),
    }
    features = {
        "envs": feature_rows.envs,
        "maps": feature_rows.maps,
        "training": feature_rows.training,
        "detecting": feature_rows.detecting,
        "watching": watching_rows.rows,
        "commands": feature_rows.commands,
        "scaling": scale_rows.rows,
        "doors": door_rows.first_reproduce,
    }
    if unknown := {*chosen} - peers.keys() - features.keys():
        sys.exit(f"unknown section {unknown.pop()}; choose from {', '.join(peers | features)}")
    print("| Ours | Steps/s | Against | Steps/s | Ratio |\n|---|--:|---|--:|--:|")
    for name, rows in peers.items():
        for what, ours, against, peer in rows() if name in (chosen or peers) else ():
            print(
                f"| {what} | {ours:,.0f} | {against} | {peer:,.0f} | {ours / peer:.2f} |",
                flush=True,
            )
    print("\n| Feature | Inputs | Usual | Large |\n|---|---|--:|--:|")
    for name, rows in features.items():
        for row in rows() if name in (chosen or features) else ():
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
