"""The rows that vertexing fills in. docs/vertices.md explains each column that users see."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.jit.kernel import formula, subkernel
from trackfit.core.maths.vectors import Vec

PRIMARY, SECONDARY, V0 = range(3)
KINDS = np.array(["primary", "secondary", "v0"])
FITTED, TOO_FEW_TRACKS, PARALLEL, NOT_CONVERGED, NO_COMMON_POINT = range(5)
REASONS = np.array(["", "too few tracks", "parallel tracks", "not converged", "tracks do not meet"])
NO_VERTEX = -1


def _numbers(names: str, form: str = "f8") -> list[Any]:
    return [(name, form) for name in names.split()]


_POSITION = _numbers("x y z sigma_x sigma_y sigma_z chi2")
_FLIGHT = _numbers("flight sigma_flight flight_significance pointing_angle pointing_chi2")

VERTEX = np.dtype(
    [
        *_numbers("vertex_id kind", "i8"),
        *_POSITION,
        ("ndf", "f8"),
        *_numbers("n_tracks parent_id charge", "i8"),
        *_numbers("sum_pt2 mass"),
        *_FLIGHT,
        ("covariance", "f8", (3, 3)),
        # The rest is for kernels only.
        *_numbers("status first_link n_links", "i8"),
        ("along_beam", "f8"),  # the position along the beam
        *_numbers("mean_time var_time"),  # as the primary vertex finder has them
        ("weight_sum", "f8"),  # of its tracks' memberships: the expected number of tracks
    ]
)
LINK = np.dtype(
    [
        *_numbers("vertex_id track_id", "i8"),
        *_numbers("membership chi2 px py pz sigma_px sigma_py sigma_pz"),
        ("direction", "f8", 3),
        # The rest is for kernels only.
        ("index", "i8"),  # of the track, among those of all events
        ("size", "f8"),  # of the momentum; 1 where it is not measured
        ("own_covariance", "f8", (3, 3)),  # of the momentum, for a vertex that is known exactly
        ("by_position", "f8", (3, 3)),  # the derivative of the momentum (rows) by the vertex's position
    ]
)
SPECIES = np.array(["unknown", "k0s", "lambda", "antilambda", "photon"])
DECAY = np.dtype(
    [
        *_numbers("vertex_id parent_id positive_id negative_id species", "i8"),
        *_numbers("mass sigma_mass"),
        *_POSITION,
        *_FLIGHT,
        ("momentum", "f8", 3),
        *_numbers("pt armenteros_alpha armenteros_qt"),
        ("is_v0", "i8"),  # 0 for a pair that does not point back to its parent
        ("hypotheses", "f8", (len(SPECIES) - 1, 2)),  # the mass and its error as each named species
    ]
)
KINK = np.dtype([*_numbers("mother_id daughter_id", "i8"), *_POSITION, *_numbers("angle sigma_angle qt")])
IMPACT = np.dtype(
    [("primary_id", "i8"), *_numbers("impact_xy impact_z sigma_impact_xy sigma_impact_z impact_3d impact_chi2")]
)
_HIDDEN = {"status", "first_link", "n_links", "along_beam", "mean_time", "var_time", "weight_sum"}  # of a VERTEX
_HIDDEN |= {"index", "size", "own_covariance", "by_position", "hypotheses", "is_v0"}  # of a LINK and a DECAY
_MASS_COLUMNS = [(f"mass_{name}", f"sigma_mass_{name}") for name in SPECIES[1:]]
_WORDS = {"kind": KINDS, "species": SPECIES}


class Found(NamedTuple):
    """A finder's result. Event e has vertices[offsets[e]:offsets[e + 1]], and each vertex a range of the links."""

    offsets: Ints
    vertices: Records
    indices: Ints  # for each link, its track among those of all events
    memberships: Floats


@subkernel
def allocate_found(n_events: int, max_vertices: int, max_links: int) -> Found:
    offsets, vertices = np.zeros(n_events + 1, np.int64), np.empty(max_vertices, VERTEX)
    return Found(offsets, vertices, np.empty(max_links, np.int64), np.empty(max_links, np.float64))


@formula
def add_vertex(found: Found, event: int, vertex: Record) -> None:
    found.vertices[found.offsets[event + 1]] = vertex
    found.offsets[event + 1] += 1


@formula
def position_of(vertex: Record) -> Vec:
    return Vec(vertex.x, vertex.y, vertex.z)


@formula
def set_position(vertex: Record, point: Vec) -> None:
    vertex.x, vertex.y, vertex.z = point


@formula
def copy_position(row: Record, vertex: Record) -> None:
    row.x, row.y, row.z, row.chi2 = vertex.x, vertex.y, vertex.z, vertex.chi2
    row.sigma_x, row.sigma_y, row.sigma_z = vertex.sigma_x, vertex.sigma_y, vertex.sigma_z


def public_columns(rows: Records) -> dict[str, NDArray[Any]]:
    """The columns that users see, as views of the rows, with words in place of codes."""
    columns = {name: rows[name] for name in rows.dtype.names if name not in _HIDDEN}
    if "species" in columns:
        hypotheses = rows["hypotheses"]
        for k, (mass, error) in enumerate(_MASS_COLUMNS):
            columns[mass], columns[error] = hypotheses[:, k, 0], hypotheses[:, k, 1]
    return columns | {name: words[columns[name]] for name, words in _WORDS.items() if name in columns}
