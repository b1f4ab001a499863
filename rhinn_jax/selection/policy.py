"""Every penalty and threshold that decides which law is returned, and what is said of it."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Policy:
    """Pass one to `discover` or `select` to change a number. Scores are in units of χ².

    Errors and misfits are relative to the signal.
    """

    # Which records are used.
    noisy: float = 0.12  # noise over signal, past which a record is dropped if enough others remain
    lost_in_noise: float = 0.6  # past this it is always dropped
    long_sweep: int = 7  # steady cycles at one frequency, from which on some are held out
    most_of_a_sweep: int = 8  # that are trained on
    most_rows: int = 64  # of steady tests in all, that a fit simulates; errors count every row
    contradiction: float = 0.12  # by which two tests of one condition may differ

    # How long a search goes on. Work is counted, not timed, so a faster machine changes nothing.
    effort: float = 24.0  # for each search, in about the seconds that it takes on one core

    # What a law pays for its freedom. A number costs about ln(samples). A term picked from the
    # library also pays for the search, about 2 ln(terms), which a classical model pays once.
    term_penalty: float = 14.0
    parameter_penalty: float = 10.0
    family_penalty: float = 3.9
    sign_penalty: float = 7.0  # for a term that cancels others instead of dissipating
    part_penalty: float = 8.0  # for each nonlinear number of an assembly
    spectrum_penalty: float = 5.0  # for each modulus and relaxation time
    shape_penalty: float = 12.0  # for each part distilled from a closure, of hundreds of forms
    misfit_discount: float = 0.5  # on those three, since a misfit is worth few observations
    max_size: int | None = None  # how many numbers a law may have in all
    max_nonlinear_size: int = 12  # and besides a linear spectrum
    free_size: int = 9  # how many a search over free terms may fit
    size_a_state: int = 3  # and how many more for each hidden state
    negligible: float = 0.05  # a term that moves the score by less is dropped from a law
    window: float = 30.0  # a law this close to the best is fitted to the end

    # What a residual is worth. Misfit is smooth, so dense samples do not average it out.
    observations: float = 16.0  # that the misfit over one swing of the signal is worth
    resolution: float = 1e-3  # misfit below this could be the grid's or the smoothed signal's
    grid_error: float = 0.01  # about the most; a closer fit is confirmed on a finer grid
    first_misfit: float = 0.02  # assumed until a law has been fitted
    significance: float = 3.5  # standard errors by which misfit must stand out from the noise

    # What an instrument may add unasked. The first three are the widths of priors.
    gain: float = 0.03  # by which one loading differs from the mean
    lag: float = 0.03  # radians, at the highest frequency
    inertia: float = 0.1  # of the largest modulus, at the highest frequency
    artefact_penalty: float = 4.0  # for each kind, besides what its prior costs
    artefact_misfit: float = 0.15  # a larger misfit is the law's own
    artefact_gain: float = 0.4  # of the misfit: the most that the artefacts together may leave
    further_artefact_gain: float = 0.8  # and that each may leave of what the others do

    # Choosing among laws that all leave a misfit.
    fewest_to_validate: int = 3  # experiments; with fewer, the rest cannot stand for the whole
    overfit: float = 5.0  # times the misfit: a left-out error past this validates nothing
    patchwork: int = 5  # so many freely picked numbers may be standing in for something else
    unproven: float = 0.03  # without validation, a closer fit than this earns little
    temperature: float = 20.0  # the score by which a plausible law's vote then falls by 1/e
    state_gain: float = 0.85  # of the left-out error: what a longer law or a patchwork may leave

    # A dependence on temperature, or on another condition.
    shift_penalty: float = 8.0  # for each number of a shift of all times or stresses
    slope_penalty: float = 2.0  # for a slope that one number has by itself; a prior holds it too
    shift_gain: float = 0.95  # of the error on levels left out: what a longer dependence may leave
    superposition: float = 0.02  # the error that one shift may add to that of a slope for each

    # When there is no law, by the share of the response's variation that is left unexplained.
    unexplained: float = 0.75  # nor is a hidden state tried past this
    unpredicted: float = 0.9  # or by its error on tests left out

    # The range over which a law is checked and judged.
    strain_reach: float = 3.0
    frequency_reach: float = 3.0  # a factor on either side of the measured frequencies

    # The physical checks.
    smallest_factor: float = 0.02  # on σ̇, which is 1 at rest
    neutral: float = 1e-3  # relative growth that is put down to rounding
    slack: float = 0.02  # by which a flow curve may fall, or a strain creep the wrong way
    surprise: float = 30.0  # times what the largest stress and modulus suggest for a start-up
    healed: float = 0.05  # of its furthest excursion: how near to rest a structure must return
    # The data demand a law that needs a caution if it scores so much better than any that needs
    # none, and fits this closely. A falling flow curve may instead cut the misfit to this share.
    demand: float = 10.0
    close_fit: float = 0.005
    demand_ratio: float = 0.5

    # The verdict.
    plausible: float = 10.0  # a rival scores within this of the chosen law: odds of 150 to 1
    plausible_with_misfit: float = 25.0
    different: float = 0.03  # mean difference in predictions that counts as another law
    far_apart: float = 0.2  # and the difference in any one test that does
    tolerable_misfit: float = 0.015
    one_frequency: float = 1.5  # a smaller ratio of fastest to slowest is a single frequency
    trusted: float = 0.05  # the error up to which a kind of test is trusted, or twice the fit's
    useless: float = 0.25  # but never past this
    unmeasured: float = 0.3  # the error assumed where the data say nothing, as of N1 or extension

    # What may be asked of an instrument.
    longest_test: float = 3600.0  # s
    largest_amplitude: float = 10.0
    highest_frequency: float = 100.0  # rad/s
    highest_rate: float = 1000.0  # 1/s

    def allows(self, size: int, nonlinear_size: int) -> bool:
        """Whether a law with so many numbers may be returned."""
        return 0 < size <= (self.max_size or size) and nonlinear_size <= self.max_nonlinear_size


DEFAULT_POLICY = Policy()
