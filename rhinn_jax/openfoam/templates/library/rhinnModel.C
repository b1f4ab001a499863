#include "rhinnModel.H"

#include "implicitStep.H"

#include "addToRunTimeSelectionTable.H"
#include "fvMatrices.H"
#include "fvcDiv.H"
#include "fvcGrad.H"
#include "fvcSnGrad.H"
#include "fvmDdt.H"
#include "fvmDiv.H"
#include "fvmLaplacian.H"
#include "fvmSup.H"
#include "linear.H"
#include "wallFvPatch.H"

#include <cfenv>

static_assert(std::is_same<Foam::scalar, double>::value, "rhinn needs double precision");

namespace Foam
{

defineTypeNameAndDebug(rhinnModel, 0);
addToRunTimeSelectionTable(incompressibleLaminarModel, rhinnModel, dictionary);

namespace
{

const dimensionSet dimRate(0, 0, -1, 0, 0);
constexpr scalar rateMargin = 1.1;  // the data's own largest rate is no extrapolation

// OpenFOAM stops at an overflow, from which Newton's method would have stepped back.
class WithoutTraps
{
    std::fenv_t saved_;

public:

    WithoutTraps() { std::feholdexcept(&saved_); }
    ~WithoutTraps() { std::fesetenv(&saved_); }
};

law::Tau asArray(const symmTensor &x)
{
    return {x.xx(), x.xy(), x.xz(), x.yy(), x.yz(), x.zz()};
}

// A function of one mode at each cell or face, and on the boundary.
template<class Type, template<class> class Patch, class Place>
tmp<GeometricField<Type, Patch, Place>> evaluated
(
    law::Kernel *kernel,
    const dimensionSet &dimensions,
    const scalarList &values,
    const GeometricField<symmTensor, Patch, Place> &tau,
    const GeometricField<scalar, Patch, Place> &meanShare,
    const GeometricField<tensor, Patch, Place> &gradient
)
{
    const auto fill = [&](auto &results, const auto &tau, const auto &share, const auto &gradient)
    {
        forAll(results, i)
        {
            scalar *result = &setComponent(results[i], 0);
            kernel(values.cdata(), tau[i].cdata(), share[i], gradient[i].cdata(), result);
        }
    };

    const dimensioned<Type> zero(dimensions, Zero);
    auto results = GeometricField<Type, Patch, Place>::New("rhinn:kernel", tau.mesh(), zero);
    fill(results.ref().primitiveFieldRef(), tau, meanShare, gradient);
    forAll(tau.boundaryField(), patch)
    {
        fill
        (
            results.ref().boundaryFieldRef()[patch],
            tau.boundaryField()[patch],
            meanShare.boundaryField()[patch],
            gradient.boundaryField()[patch]
        );
    }
    return results;
}

scalarList oneOrMore(const dictionary &values, const word &name)
{
    const bool isOne = values.lookup(name).peek().isNumber();
    return isOne ? scalarList(1, values.get<scalar>(name)) : values.get<scalarList>(name);
}

}


// The dictionary and the fields

rhinnModel::rhinnModel
(
    const alphaField &alpha,
    const rhoField &rho,
    const volVectorField &U,
    const surfaceScalarField &alphaRhoPhi,
    const surfaceScalarField &phi,
    const transportModel &transport,
    const word &propertiesName
)
:
    incompressibleLaminarModel
    (
        typeName, alpha, rho, U, alphaRhoPhi, phi, transport, propertiesName
    ),
    density_("density", dimDensity, 0),
    couplingViscosity_("couplingViscosity", dimDynamicViscosity, 0),
    meanShare_(IOobject("rhinn:meanShare", runTime_.timeName(), mesh_), mesh_, Zero, dimless),
    sigma_(output("sigma"), mesh_, Zero, sqr(dimVelocity)),
    stress_(output("stress"), mesh_, Zero, dimPressure)
{
    readCoefficients();
    printCoeffs(typeName);
    forAll(values_, mode)
    {
        tau_.push_back(stateField<symmTensor>("tau" + Foam::name(mode + 1)));
        if (!law::modes) tau_.back().writeOpt(IOobject::NO_WRITE);
    }
    for (label share = 0; share < law::shares; ++share)
    {
        broken_.push_back(stateField<scalar>("broken" + Foam::name(share + 1)));
    }
    updateMeanShare();
    updateStress(gradientOf(U));
}

void rhinnModel::readCoefficients()
{
    density_.value() = coeffDict_.getCheck<scalar>("density", scalarMinMax::ge(SMALL));
    couplingViscosity_.value() =
        coeffDict_.getCheck<scalar>("couplingViscosity", scalarMinMax::ge(0));
    couplingLimit_ = coeffDict_.getCheck<scalar>("couplingLimit", scalarMinMax::ge(0));
    largestRate_ = coeffDict_.getOrDefault<scalar>("largestRate", GREAT);

    const dictionary &values = coeffDict_.subDict("values");
    const label modes =
        tau_.size() ? tau_.size() : law::modes ? max(oneOrMore(values, "modulus").size(), 1) : 1;
    values_ = List<scalarList>(modes);
    for (const char *const *name = law::parameters; *name; ++name)
    {
        const scalarList given(oneOrMore(values, *name));
        if (given.size() != 1 && given.size() != modes)
        {
            FatalIOErrorInFunction(values)
                << *name << " has " << given.size() << " values. Give one, or one for each of the "
                << modes << " modes." << exit(FatalIOError);
        }
        forAll(values_, mode) values_[mode].push_back(given[mode % given.size()]);
    }
}

bool rhinnModel::read()
{
    if (!incompressibleLaminarModel::read()) return false;
    readCoefficients();
    return true;
}

IOobject rhinnModel::output(const word &name, IOobjectOption::readOption reading) const
{
    return IOobject(name, runTime_.timeName(), mesh_, reading, IOobject::AUTO_WRITE);
}

template<class Type>
autoPtr<VolumeField<Type>> rhinnModel::stateField(const word &name) const
{
    // A cyclic, empty or other constrained patch keeps its own type, whatever is asked for.
    wordList types;
    for (const fvPatch &patch : mesh_.boundary())
    {
        types.push_back(isA<wallFvPatch>(patch) ? "zeroGradient" : "inletOutlet");
    }
    return autoPtr<VolumeField<Type>>::New
    (
        output(name, IOobject::READ_IF_PRESENT), mesh_, dimensioned<Type>(dimless, Zero), types
    );
}

tmp<volTensorField> rhinnModel::gradientOf(const volVectorField &U) const
{
    return T(fvc::grad(U));
}

tmp<surfaceTensorField> rhinnModel::faceGradientOf
(
    const volVectorField &U, const volTensorField &gradient
) const
{
    // The difference across the face itself sees the edge of a plug, which a mean would smear.
    const surfaceVectorField normal(mesh_.Sf()/mesh_.magSf());
    const surfaceTensorField mean(linearInterpolate(gradient));
    return mean + (fvc::snGrad(U) - (mean & normal))*normal;
}

template<class Type>
tmp<VolumeField<Type>> rhinnModel::inCells
(
    law::Kernel *kernel, const dimensionSet &dimensions, label mode, const volTensorField &gradient
) const
{
    return evaluated<Type>(kernel, dimensions, values_[mode], tau_[mode], meanShare_, gradient);
}


// The momentum equation

tmp<surfaceScalarField> rhinnModel::viscosity(const surfaceTensorField &gradient) const
{
    const surfaceScalarField meanShare(linearInterpolate(meanShare_));
    auto sum = surfaceScalarField::New("nu", mesh_, dimensionedScalar(dimDynamicViscosity, Zero));
    forAll(tau_, mode)
    {
        const surfaceSymmTensorField tau(linearInterpolate(tau_[mode]));
        sum.ref() += evaluated<scalar>
        (
            law::viscosity, dimDynamicViscosity, values_[mode], tau, meanShare, gradient
        );
    }
    return sum/(scalar(tau_.size())*density_);
}

// The modes' stress is explicit. A viscosity that is added implicitly and taken away explicitly
// makes that stable (both-sides diffusion), if it is no less than their stiffness over one step.
// It also ties neighbouring cells together, for which it should be near their steady viscosity.
// But what it has beyond the fluid's own resistance over one step slows the outer iterations.
tmp<surfaceScalarField> rhinnModel::coupling
(
    const volTensorField &gradient, const surfaceScalarField &nu
) const
{
    const dimensionedScalar pace(1/runTime_.deltaT()), least(dimRate, ROOTVSMALL);
    const dimensionedSymmTensor identity(dimless, symmTensor::I);
    auto steady = volScalarField::New("steady", mesh_, Zero, dimDynamicViscosity);
    auto stiffness = volSymmTensorField::New("stiffness", mesh_, Zero, dimDynamicViscosity);
    forAll(tau_, mode)
    {
        const volScalarField spring(inCells<scalar>(law::spring, dimPressure, mode, gradient));
        const volScalarField decay(inCells<scalar>(law::decay, dimRate, mode, gradient));
        steady.ref() += spring/(decay + least);
        stiffness.ref() += spring/(decay + pace)*(tau_[mode] + identity);
    }
    const surfaceVectorField normal(mesh_.Sf()/mesh_.magSf());
    const surfaceScalarField needed((normal & linearInterpolate(stiffness) & normal)/density_);
    const surfaceScalarField wanted(linearInterpolate(min(steady, couplingViscosity_))/density_);
    return max(needed, min(wanted, couplingLimit_*(needed + nu)));
}

tmp<fvVectorMatrix> rhinnModel::divDevRhoReff(volVectorField &U) const
{
    // A fluid at rest is not yet strained, even beside a wall that is about to move.
    const dimensionedScalar moves(scalar(gSumSqr(mag(U.primitiveField())()) > 0));
    const volTensorField gradient(moves*gradientOf(U));
    const surfaceTensorField onFaces(moves*faceGradientOf(U, gradient));
    const surfaceScalarField nu(viscosity(onFaces)), added(coupling(gradient, nu));

    const surfaceVectorField &area = mesh_.Sf();
    return fvc::div
    (
        (area & linearInterpolate(sigma_))
      + added*(linearInterpolate(gradient) & area)
      - nu*(area & dev2(onFaces))
    ) - fvm::laplacian(nu + added, U, "laplacian(nuEff,U)");
}

tmp<volSymmTensorField> rhinnModel::R() const
{
    return sigma_;
}

tmp<volSymmTensorField> rhinnModel::devRhoReff() const
{
    return volSymmTensorField::New("devRhoReff", -stress_/density_);
}

tmp<volSymmTensorField> rhinnModel::devRhoReff(const volVectorField &) const
{
    return devRhoReff();
}


// The state

void rhinnModel::correct()
{
    incompressibleLaminarModel::correct();
    const volTensorField gradient(gradientOf(U_));
    Troubles troubles;
    advanceStructure(gradient);
    if (law::modes)
    {
        forAll(tau_, mode) advanceMode(mode, gradient, troubles);
    }
    updateStress(gradient);
    report(gradient, troubles);
}

template<class Type>
tmp<fvMatrix<Type>> rhinnModel::materialDerivative(const VolumeField<Type> &field) const
{
    return fvm::ddt(field) + fvm::div(phi_, field, "div(phi,sigma)");
}

word rhinnModel::solverName() const
{
    return sigma_.select(mesh_.data().isFinalIteration());
}

void rhinnModel::advanceStructure(const volTensorField &gradient)
{
    if (!law::shares) return;

    // The six components of a symmetric tensor hold the two rates of up to three shares.
    const volSymmTensorField rates(inCells<symmTensor>(law::kinetics, dimRate, 0, gradient));
    forAll(broken_, share)
    {
        volScalarField &broken = broken_[share];
        const volScalarField breaking(rates.component(2*share));
        const volScalarField healing(rates.component(2*share + 1));
        solve
        (
            materialDerivative(broken) + fvm::Sp(breaking + healing, broken) == breaking,
            solverName()
        );
        broken.clamp_range(0, 1);
    }
    updateMeanShare();
}

// One linear solution carries the mode from cell to cell. Then each cell solves its own row with
// the whole nonlinear rate implicit, and its neighbours as they are. The solver's outer iterations
// converge on the fully implicit scheme, and none ends on a conformation that is not positive.
void rhinnModel::advanceMode(label mode, const volTensorField &gradient, Troubles &troubles)
{
    volSymmTensorField &tau = tau_[mode];
    const symmTensorField guess(tau.primitiveField());
    const fvSymmTensorMatrix transport(materialDerivative(tau));
    const volScalarField decay(inCells<scalar>(law::decay, dimRate, mode, gradient));
    const volSymmTensorField rate(inCells<symmTensor>(law::mode_rate, dimRate, mode, gradient));
    solve(transport + fvm::Sp(decay, tau) == rate + decay*tau, solverName());

    // A cell's row is A tau - H = rate. Any pace in place of A leaves the same root.
    const volScalarField A(transport.A());
    const volSymmTensorField H(transport.H());
    const symmTensorField &old = tau.oldTime();
    symmTensorField &cells = tau.primitiveFieldRef();
    const WithoutTraps forNewton;
    forAll(cells, i)
    {
        const scalar pace = max(A[i], 1/runTime_.deltaTValue());
        symmTensor anchor = cells[i] + (H[i] - A[i]*cells[i])/pace;

        // Schemes of second order can overshoot what is positive. Draw back to the last step.
        troubles.limited += !law::isPositive(asArray(anchor));
        for (label n = 0; n < 64 && !law::isPositive(asArray(anchor)); ++n)
        {
            anchor = (anchor + old[i])/2;
        }

        law::Tau root = asArray(guess[i]);
        const law::Surroundings around{values_[mode].cdata(), meanShare_[i], gradient[i].cdata()};
        troubles.unsolved += !law::implicitStep(root, asArray(anchor), 1/pace, around);
        std::copy(root.begin(), root.end(), cells[i].begin());
    }
    tau.correctBoundaryConditions();
}

void rhinnModel::updateMeanShare()
{
    meanShare_ = dimensionedScalar(dimless, Zero);
    for (const volScalarField &broken : broken_) meanShare_ += broken/scalar(law::shares);
}

void rhinnModel::updateStress(const volTensorField &gradient)
{
    stress_ = dimensionedSymmTensor(dimPressure, Zero);
    forAll(tau_, mode)
    {
        stress_ += inCells<symmTensor>(law::elastic_stress, dimPressure, mode, gradient);
    }
    sigma_ = -stress_/density_;
    forAll(tau_, mode)
    {
        stress_ += inCells<symmTensor>(law::viscous_stress, dimPressure, mode, gradient)
            /scalar(tau_.size());
    }
}

void rhinnModel::report(const volTensorField &gradient, const Troubles &troubles)
{
    scalar rate = 0, eigenvalue = GREAT;
    for (const tensor &x : gradient) rate = max(rate, sqrt(2*magSqr(symm(x))));
    for (const volSymmTensorField &tau : tau_)
    {
        for (const symmTensor &x : tau) eigenvalue = min(eigenvalue, 1 + cmptMin(eigenValues(x)));
    }
    reduce(rate, maxOp<scalar>());
    const label unsolved = returnReduce(troubles.unsolved, sumOp<label>());

    Info<< "rhinn: largest rate " << rate
        << ", least eigenvalue of conformation " << returnReduce(eigenvalue, minOp<scalar>())
        << ", cells limited " << returnReduce(troubles.limited, sumOp<label>())
        << ", unsolved " << unsolved << endl;

    if (unsolved)
    {
        WarningInFunction
            << "The law's step has no solution in " << unsolved
            << " cells, whose stress now lags. Shorten the time step." << endl;
    }
    if (rate > rateMargin*largestRate_ && !warnedOfRate_)
    {
        WarningInFunction
            << "The rate reaches " << rate << " /s, and the data covered " << largestRate_
            << " /s. Beyond that the law is an extrapolation." << endl;
        warnedOfRate_ = true;
    }
}

}
