"""The tuned constants of the search for shapes.

None is derived. They were set by trial on the scenes and labelled sets of benchmarks/shapes.py, and each group says
what it trades off. Gains and costs are in units of log-likelihood.
"""

from typing import NamedTuple


class ShapeSettings(NamedTuple):
    # The model. These trade false shapes in noise against faint true ones.
    min_box_side: float = 0.25  # of the box's longest side, since one straight line does not show where noise can be
    box_margin: float = 10.0  # the box is wider by this over the number of points, since few points understate it
    min_noise: float = 0.5  # points; clean data do not prove that noise is impossible
    min_aspect: float = 10.0  # a curve spans at least this many sigmas; anything shorter is a blob
    max_blob_aspect: float = 3.0  # and a blob of noise is at most this many times as long as wide
    thin_aspect: float = 100.0  # a curve that spans this many sigmas is surely one curve and not several
    usual_fineness: float = 3.7  # the log of the box over a sigma, beyond which a prototype pays for being so thin
    fineness_cost: float = 3.5  # times the log of the excess: without it, 3% of fits to noise find a very thin line
    pooled_weight: float = 10.0  # the sigma that prototypes share counts as this many of a prototype's own residuals
    min_end_ratio: float = 0.15  # a curve cannot end at a point where its density is below this share of the others'
    gap_cost_share: float = 0.75  # real points bunch, so in placing its ends a curve pays only this share for a gap

    # The background. These trade false curves in uneven noise against true wide curves that are taken for noise.
    stray_share: float = 0.02  # of the points, at each end of each axis, may be strays that the box leaves out
    stray_distance: float = 0.3  # they are if they lie further from the others than this share of the others' range
    stray_points: int = 50  # plus the square of this over the number of points, since few points leave wide gaps
    halving_cost: float = 1.0  # of a histogram's cell, on top of half the log of its points
    blob_cost: float = 3.0  # likewise of a blob; with none, small rings with hits inside are taken for blobs
    min_unevenness: float = 12.0  # the gain of a histogram at which the noise counts as uneven
    min_rival_share: float = 0.9  # of the gain of wide curves, which a histogram or a blob must reach to replace them
    ring_turns: float = 0.6  # a curve that turns this far is a ring, which noise seldom forms
    ring_margin: float = 6.0  # so the histogram or the blob must gain this much more to replace it
    min_histogram_points: int = 50
    sideband_allowance: float = 2.0  # points are added to each sideband, since an empty one proves little
    min_contrast: float = 100.0  # a curve's excess over its sideband, as a share of that, times its length in sigmas
    neighbours_per_root: float = 1.5  # a local density takes this many points times the root of their number
    min_neighbours: int = 16
    ellipsoid_reach: float = 1.5  # it holds out to this many radii of those points
    min_local_density: float = 0.01  # in units of the mean
    max_backgrounds: int = 3  # estimates of the density, each from the noise that the one before leaves

    # Seeds. More trials find fainter shapes, and take longer in proportion.
    patches_per_curve: int = 2  # first patches that c-means or mountain clustering cuts for each curve asked for
    usual_patches: int = 8  # and their number if the counts are to be found
    cmeans_iterations: int = 30
    trials_per_point: float = 0.3  # lines tried for each point of a patch
    trials_factor: float = 4.0  # each further point that a shape needs multiplies the trials by this
    later_trials: float = 2.0  # and so do the passes after the first
    small_cloud: int = 300  # fewer points get as many trials as this many
    max_scored_points: int = 256  # of a patch, on which a trial curve is scored
    widest_band: float = 0.25  # half the width of the widest band in which they are counted, in patch radii
    n_bands: int = 6  # each is half as wide as the one before
    band_sigmas: float = 2.0  # half a band's width, in the seed's sigmas
    min_seed_score: float = 2.0
    # Among few points, the best curve of a patch often runs along a bundle of short tracks. These are sought singly.
    max_points_for_short: int = 128
    few_points_trials: float = 2.0  # and all trials are multiplied by this, since they cost little there
    short_seed_points: int = 12  # the most that such a seed holds
    short_trials_per_pair: float = 0.5  # lines tried for each pair of points: six points are then met seven times
    n_short_bands: int = 20
    max_helical_seeds: int = 12  # in a pass, from patches and again from arcs

    # Growth. Looser limits carry a seed further, but waste time on false seeds and let it swallow its neighbours.
    min_new_share: float = 0.25  # a seed is grown only if earlier ones leave this share of its gain
    max_growth_steps: int = 100
    min_growth_gain: float = 0.5  # a step that gains less has stalled
    gap_density_share: float = 0.5  # a stalled seed takes one step at this share of its density, to cross a gap
    growth_reach: float = 1.5  # points are sought this many spans past each end
    refinement_reach: float = 0.4  # and this many once a prototype has been selected
    search_depth: float = 3.5  # and sideways until the log of the density lies this far below the background's
    max_widening: float = 2.0  # a curve's sigma may grow to this many times its seed's
    min_seed_gain: float = 0.4  # a seed that gains less than this share of its cost after two steps is given up
    min_candidate_gain: float = 0.5  # and one that ends below this share is not offered for selection

    # Passes and moves. More of them mend more wrong choices, and each is judged on the whole cloud.
    max_passes: int = 20
    max_idle_passes: int = 2  # in a row that may gain nothing
    min_pass_gain: float = 2.0
    min_pass_gain_per_point: float = 1e-3  # is added, since in a large cloud chance offers small gains without end
    certain_aspect: float = 500.0  # curves this thin that hold every point end the search
    strict_width: float = 1.7  # the first passes take curves of up to this many times the typical sigma
    spare_prototypes: int = 8  # and this many of each shape beyond the given counts
    weak_share: float = 0.55  # of the prototypes, whose points a pass searches afresh
    min_noise_share: float = 0.05  # selection assumes this much noise, so that single points do not earn a shape
    refinement_steps: int = 10  # after each selection
    split_width: float = 1.3  # a curve of this many times the typical sigma may be two that nearly coincide
    max_simpler_scatter: float = 1.25  # a simpler shape is tried if it leaves at most this many times the scatter
    count_penalty: float = 0.75  # a move pays this share of a prototype's cost for each one too many or too few
    max_splits: int = 3
    max_moves: int = 12  # of each kind
    max_restarts: int = 3  # of a search with given counts
    restart_width: float = 1.4  # a curve of this many times the median sigma calls for one
    restart_spread: float = 1.5  # and so, among wide curves, does one of this many times the smallest sigma
    restart_agreement: float = 4.0  # two searches whose objectives are this close differ only in their curves' ends
    loose_width: float = 1.2  # at the end, wide curves are refined once more from this many times their median sigma
    loose_margin: float = 0.15  # and from extents that are longer by this share at each end
    annealing: tuple[float, ...] = (2.0, 1.4, 1.0)  # the temperatures of a fuzzy fit
    explained_share: float = 0.95  # shapes that hold this share of the points need no random restarts
    certain_share: float = 0.75  # curves whose points are on average this surely their own need no pooled estimates
    end_reach: float = 8.0  # the last estimate of a faint curve's end may move it by this many spacings of its points
    corner_odds: float = 1.0  # about half the prior odds that it ends where another curve ends, and not anywhere

    # Large clouds. Smaller samples are quicker, and show fewer of the faint shapes at once.
    first_sample: int = 2500  # points
    sample_growth: int = 6  # each sample is this many times the one before
    min_sample_points: int = 80  # a prototype is kept if it holds this many points of a sample


SETTINGS = ShapeSettings()
