"""The tuned constants of the search along tracks.

None is derived. They were set by trial on the clouds of benchmarks/shapes.py, and each group says what it trades off.
Widths, spacings and steps are those of `Scales`.
"""

from typing import NamedTuple

from trackfit.following.follow_settings import FollowSettings


class TrackSettings(NamedTuple):
    # Which clouds are followed. The general search does better where few points lie on exact curves that often cross.
    min_points: int = 12  # in space, if helices or spirals are sought
    min_thick_points: int = 100  # otherwise
    min_scattered_points: int = 600  # in the plane, unless they are on a grid
    min_track_share: float = 0.25  # of the points must lie on slender stretches, or the cloud has no scales
    min_found_share: float = 0.5  # of those points must end up on shapes, or the general search takes over
    thick_spacing: float = 0.9  # widths; points that follow each other more closely lie side by side
    crowded_spacing: float = 2.0  # widths; in space, such clouds are followed too if helices or spirals are sought
    min_clean_share: float = 0.65  # and so are sparser ones if this share of their points lies on tracks
    min_clean_points: int = 200  # and they have this many
    min_flat_points: int = 1500  # or this many in the plane
    dense_spacing: float = 4.0  # widths; up to here, every flaw in a track's profile would earn a shape of its own

    # Scales. Narrow widths part close tracks, but follow wide ones twice.
    width_quantile: float = 0.35  # of the widths around the probes, since crossings and neighbours only add to them
    min_width: float = 0.04  # spacings; points on exact curves have no width of their own
    step_widths: float = 4.0  # a step is at least this long
    step_spacings: float = 2.5  # and holds at least this many points

    # Following. Freer curves keep up with tight spirals and scattering, but turn off into other tracks.
    gap_steps: float = 6.0  # the longest gap
    scattering: float = 0.12  # widths by which a curve may turn aside in a step
    curvature_drift: float = 0.15  # the share by which its curvature may change in a step
    least_turn: float = 0.03  # of the scattering angle: the change of a straight curve's turn in a step
    first_turn: float = 0.15  # rad in a step: the error of a seed's curvature
    apart_widths: float = 3.0  # a chain is kept if it lies this far from the longer ones
    min_apart_share: float = 0.2  # with this share of its knots

    # Cutting and joining. More tolerance keeps wandering tracks whole, but lets one shape span a kink.
    cut_widths: float = 1.0  # a shape may miss its chain by this
    cut_errors: float = 3.0  # by this many errors of a knot
    wander: float = 0.006  # by this share of its length, which allows for scattering by about 0.2 rad in all
    curl_wander: float = 0.008  # and by up to this share more if it curls on, as slow particles do
    kink_ratio: float = 5.0  # of that miss to the miss of its two parts; scattering alone gives about 3
    close_widths: float = 0.7  # a smaller miss is not looked into
    count_widths: float = 0.5  # points that follow each other more closely than this count as one
    max_join_angle: float = 0.5  # rad, between the angles at which two ends meet the chord from one to the other
    max_partners: int = 4  # the nearest ends to which an end may be joined
    min_stretches: int = 5  # steps of a shape must hold points, or all if it has fewer: two specks are no track

    # Condensing. Larger clusters are quicker and swallow specks whole, but blur close tracks.
    cluster_widths: float = 1.6  # the radius of a cluster on the tracks
    rest_cluster_widths: float = 3.5  # and among the points that they leave
    max_cluster_weight: float = 2.0  # so that a dense track does not pay for a second shape along its fringe
    min_sigma_widths: float = 0.8  # centres line up better than their points do
    noise_share: float = 0.1  # selection assumes this much noise, so that fringes earn no shape
    refinement_steps: int = 4  # after each selection

    # The points that are left. The general search finds fainter shapes there, but takes far longer than following.
    min_rest: int = 40  # points
    max_rest_widths: float = 2.0  # the sigma of a shape among them, unless it is very slender


TRACK_SETTINGS = TrackSettings()
THIN_FOLLOWING = FollowSettings()
THICK_FOLLOWING = FollowSettings(seeds_once_per_line=True, node_gate=9.0, claim_gate=12.0, seed_slope_error=0.2)
