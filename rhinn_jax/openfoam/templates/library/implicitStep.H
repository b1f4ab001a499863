// The implicit step of one mode in one cell. It needs nothing from OpenFOAM.

#ifndef rhinn_implicitStep_H
#define rhinn_implicitStep_H

#include <array>

namespace law
{

using Tau = std::array<double, 6>;

// All but tau that a mode's rate depends on.
struct Surroundings
{
    const double *values;
    double meanShare;
    const double *gradient;
};

// Whether the conformation, tau + I, is positive definite.
bool isPositive(const Tau &tau);

// Solve tau = anchor + reach*mode_rate(tau) for a positive conformation, starting from `tau`.
// Where no such root is found the reach is crossed in shorter steps. If that fails too, the result
// is false, and `tau` is as far as they came.
bool implicitStep(Tau &tau, const Tau &anchor, double reach, const Surroundings &around);

}

#endif
