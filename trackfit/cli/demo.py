"""Simulate some collisions in a toy detector, reconstruct them, say how well it went and save a picture."""

import argparse
import time


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--detector", default="barrel", metavar="NAME|FILE", help="default: barrel")
    parser.add_argument("--events", type=int, default=50, metavar="N", help="default: 50")
    parser.add_argument("--seed", type=int, default=1, metavar="S", help="default: 1")
    parser.add_argument(
        "-o", "--output", default="trackfit-demo.png", metavar="FILE", help="default: trackfit-demo.png"
    )


def run(arguments: argparse.Namespace) -> None:
    import shlex

    import trackfit as tf
    from trackfit.api.compiling import toy_steps
    from trackfit.core.rehearsals import compiling_on_all_cores
    from trackfit.display.saving import check_picture_name, save_picture

    check_picture_name(arguments.output)
    if arguments.events < 1:
        raise tf.TrackfitError(f"--events must be at least 1, not {arguments.events}.")
    with compiling_on_all_cores(lambda: toy_steps(tf.load_detector(arguments.detector)), None):
        sim = tf.simulate(arguments.detector, arguments.events, seed=arguments.seed)
        print(sim, end="\n\n", flush=True)
        tf.reconstruct(sim.hits[:1], sim.detector)  # loads the compiled code, which the time below should not include
    start = time.perf_counter()
    reco = tf.reconstruct(sim.hits, sim.detector)
    print(f"Reconstruction took {1e3 * (time.perf_counter() - start) / len(sim):.2f} ms an event.\n")
    print(tf.evaluate(reco, sim))

    save_picture(lambda: reco.plot(view="all"), arguments.output)
    detector = shlex.quote(arguments.detector)
    print(f"\nSaved a picture of the first event as {arguments.output}. To take the same steps yourself:\n")
    print(f"  trackfit simulate {detector} --events {arguments.events} --seed {arguments.seed} -o sim/")
    print(f"  trackfit reconstruct sim/hits.csv --detector {detector} -o out/")
    print("  trackfit evaluate out/ sim/ --plot curves.png")
    print("  trackfit show out/ -o event.png")
