"""Cut tracks back to the stretch that their hits support."""

from trackfit.core.jit.kernel import kernel
from trackfit.core.maths.vectors import dot, load, minus
from trackfit.detector.gas import Volume
from trackfit.tracking.gas.fitting.knot_sums import visible_share
from trackfit.tracking.gas.knots import Spirals, unconstrain


@kernel
def trim(volume: Volume, spirals: Spirals, min_end_hits: float) -> None:
    """Keep of each track the run of knots with the largest gain over cost, and none from before its vertex."""
    knots, medium = spirals.knots, volume.medium
    for track in spirals.tracks:
        start = track.first
        if track.has_vertex and track.lead_in < 0.0:
            while start < track.stop - 2:
                if dot(minus(load(track.vertex), load(knots[start + 1].position)), load(knots[start].direction)) < 0.0:
                    break
                start += 1
        first, stop, total, best = track.first, track.stop, 0.0, 0.0
        for k in range(start, track.stop):
            if total <= 0.0 and knots[k].count < min_end_hits:
                start, total = k + 1, 0.0
                continue
            total += knots[k].gain - track.density * medium.step * visible_share(medium, load(knots[k].position))
            if total <= 0.0:
                start, total = k + 1, 0.0
            elif total > best and k > start and knots[k].count >= min_end_hits:
                first, stop, best = start, k + 1, total
        if first != track.first:  # the vertex's constraint on the old first knot does not apply to the new one
            unconstrain(track)
        track.first, track.stop = first, stop
