#include "implicitStep.H"

#include "law.H"

#include <algorithm>
#include <cmath>

namespace law
{
namespace
{

constexpr int size = 6;
constexpr int mostIterations = 30, mostHalvings = 12, mostAttempts = 200;
constexpr double tolerance = 1e-9;  // on the residual, relative to tau
constexpr double rounding = 1e-14;  // of the conformation, which a stiff mode's residual magnifies
constexpr double nudge = 1e-8, smallTau = 1e-5;  // for the Jacobian's finite differences

using Matrix = std::array<Tau, size>;

double norm(const Tau &x)
{
    double sum = 0;
    for (const double component : x) sum += component*component;
    return std::sqrt(sum);
}

Tau moved(Tau x, double length, const Tau &direction)
{
    for (int i = 0; i < size; ++i) x[i] += length*direction[i];
    return x;
}

// Gaussian elimination with partial pivoting.
Tau solved(Matrix rows, Tau right)
{
    for (int k = 0; k < size; ++k)
    {
        int pivot = k;
        for (int i = k + 1; i < size; ++i)
        {
            if (std::abs(rows[i][k]) > std::abs(rows[pivot][k])) pivot = i;
        }
        std::swap(rows[k], rows[pivot]);
        std::swap(right[k], right[pivot]);
        for (int i = k + 1; i < size; ++i)
        {
            const double factor = rows[i][k]/rows[k][k];
            rows[i] = moved(rows[i], -factor, rows[k]);
            right[i] -= factor*right[k];
        }
    }
    for (int k = size - 1; k >= 0; --k)
    {
        for (int j = k + 1; j < size; ++j) right[k] -= rows[k][j]*right[j];
        right[k] /= rows[k][k];
    }
    return right;
}

// Newton's method, with each step halved until the residual falls.
bool findRoot(Tau &tau, const Tau &anchor, double reach, const Surroundings &around)
{
    const auto residualAt = [&](const Tau &x)
    {
        Tau rate;
        mode_rate(around.values, x.data(), around.meanShare, around.gradient, rate.data());
        return moved(moved(x, -1, anchor), -reach, rate);
    };

    Tau residual = residualAt(tau);
    for (int iteration = 0; iteration < mostIterations; ++iteration)
    {
        const double error = norm(residual), scale = norm(tau);
        if (!std::isfinite(error)) return false;
        if (error <= tolerance*scale) return isPositive(tau);

        Matrix jacobian;
        const double change = nudge*std::max(scale, smallTau);
        for (int j = 0; j < size; ++j)
        {
            Tau beside = tau;
            beside[j] += change;
            const Tau difference = moved(residualAt(beside), -1, residual);
            for (int i = 0; i < size; ++i) jacobian[i][j] = difference[i]/change;
        }

        const Tau start = tau, step = solved(jacobian, residual);
        tau = moved(start, -1, step);
        if (norm(step) <= rounding*(1 + scale)) return isPositive(tau);
        residual = residualAt(tau);
        for (int halvings = 1; halvings <= mostHalvings && !(norm(residual) < error); ++halvings)
        {
            tau = moved(start, -std::ldexp(1.0, -halvings), step);
            residual = residualAt(tau);
        }
    }
    return false;
}

}

bool isPositive(const Tau &tau)
{
    // These are the pivots of Cholesky's factorisation.
    const auto [xx, xy, xz, yy, yz, zz] = tau;
    const double first = 1 + xx, second = 1 + yy - xy*xy/first, mixed = yz - xy*xz/first;
    return first > 0 && second > 0 && 1 + zz - xz*xz/first - mixed*mixed/second > 0;
}

bool implicitStep(Tau &tau, const Tau &anchor, double reach, const Surroundings &around)
{
    if (findRoot(tau, anchor, reach, around)) return true;

    tau = anchor;
    double left = reach, length = reach/2;
    for (int attempt = 0; attempt < mostAttempts && left > 0; ++attempt)
    {
        length = std::min(length, left);
        Tau next = tau;
        if (findRoot(next, tau, length, around))
        {
            tau = next;
            left -= length;
            length *= 2;
        }
        else
        {
            length /= 4;
        }
    }
    return left <= 0;
}

}
