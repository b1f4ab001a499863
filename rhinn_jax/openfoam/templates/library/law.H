// What the solver knows of a law. Only law.C differs from one law to the next.
//
//     stress = sum of G (1 + S) tau + 2 eta D
//     upper-convected rate of tau = 2 (1 - U) D - R tau - A tau^2 - P (tau + I)
//     rate of a broken share xi = B (1 - xi) - H xi

#ifndef rhinn_law_H
#define rhinn_law_H

namespace law
{

extern const int modes;   // 0 if it has none; otherwise the dictionary may give another number
extern const int shares;  // of the structure, at most 3
extern const char *const parameters[];  // in the order of `values`, up to a null pointer

// A function of one mode, in SI units. Symmetric tensors are xx, xy, xz, yy, yz and zz, and
// gradient[3*i + j] is du_i/dx_j.
using Kernel = void(
    const double *values, const double *tau, double mean_share, const double *gradient,
    double *results);

Kernel mode_rate;       // the material derivative of tau
Kernel elastic_stress;  // G (1 + S) tau
Kernel viscous_stress;  // 2 eta D, of which the mean over the modes counts
Kernel kinetics;        // B and H of each share in turn
Kernel viscosity;       // eta
Kernel spring;          // G (1 + S)
Kernel decay;           // roughly the rate at which the mode loses stress

}

#endif
