"""The tuned constants of the choice of species. They are round values; each comment says what its value trades off."""

from typing import NamedTuple


class SpeciesSettings(NamedTuple):
    # Scattering has tails, and material is known to some 15%. So the scale of a track's errors is itself uncertain, as
    # if it had been measured with this many degrees of freedom. With more, pions that scatter hard become kaons.
    scale_freedom: float = 14.0
    outlier_cost: float = 8.0  # what a hit that a fit leaves out takes off its log-likelihood

    # A species gets a fit of its own if the first fit makes it this likely. Lower values cost time.
    # An electron needs so many fits that it must be the likeliest.
    min_probability: float = 0.15
    # The errors cover the rival fits, but count none as more than so many sigmas away in q/p. With no limit, the rare
    # photon that takes half of an electron's energy would set the errors of every track that may be an electron.
    reach: float = 4.0
    max_unseen: float = 0.35  # the share of electrons with such a photon that counts; with more, pions' pulls narrow
    unseen_material: float = 0.5  # the share of a track's material in which a photon does not show in its hits

    # An electron is fitted once for each place and size of one hard photon. Softer ones count as continuous.
    photon_places: int = 12
    photon_spacing: float = 0.005  # radiation lengths; a track in less material gets fewer places, which saves time
    photon_sizes: int = 4
    max_photon_hits: int = 64  # longer tracks curl in a drift chamber, and their fits would double an event's time
    hardest_photon: float = 2.3  # -log of the share of its energy that the electron keeps
    min_soft_loss: float = 0.02
    max_soft_loss: float = 0.3
    min_chosen_weight: float = 0.05  # of the reported fit, over that of the likeliest; less may suit the hits badly
    # The density of the tracks that do not come from the beam, per sigma of their miss. With less, more early photons
    # are found, but more electrons from conversions are mistaken for such and come out too high.
    off_beam: float = 0.06

    # Before those fits are made, the first fit stands in for them. These values roughly give their sum.
    # A higher prior for the photon finds a few more electrons, and sends more pions through all the fits.
    no_photon_prior: float = 0.9
    photon_prior: float = 0.03  # of the one photon that suits the hits best
    miss_weight: float = 0.4  # what a sigma of the track's miss of the beam adds to that photon's significance
    max_miss: float = 3.0  # sigmas; a track that misses by more may as well come from elsewhere

    # Deposits and times. Their misfits follow Student's distribution, with a floor for those that mean nothing.
    floor: float = 1e-4  # a density, in the log of a deposit or in c / v
    slowing: float = 0.06  # the relative error of the mean momentum at which a slow particle passed its hits
    known_speed: float = 0.1  # the error of c / v above which a track also needs the start time of its event
    deposit_clip: float = 1.5  # widths from its track's median, at which a deposit is capped
    min_deposit_width: float = 0.1  # of the log of one deposit
    deposit_error: float = 0.04  # of the log of a track's expected deposit, whatever its number of hits
    known_scale: float = 0.2  # the error of the log of an event's scale, below which its dE/dx counts as measured

    # The centroid of a hit's charge. In Geant4's 0.3 mm of silicon, it moves by 40 µm for each usual deposit too many.
    centroid_depth: float = 0.035  # its error along the normal, over the sensor's thickness
    max_centroid_depth: float = 0.5  # and at most this share of the layer's finer resolution
    delta_ray_reach: float = 4.0  # its error sideways for each usual deposit too many, over that in depth
    usual_deposit_ratio: float = 1.3  # over the track's median; with less, steep hits lose weight for no reason
    max_deposit_ratio: float = 10.0  # no larger one counts, so that a wrong charge cannot upset the fit


SPECIES = SpeciesSettings()
