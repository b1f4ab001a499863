// The laminar model `rhinn`: the law in law.C, for OpenFOAM's incompressible solvers.
//
// Fields, which are written with the results:
//     tau1, tau2...        Each mode's conformation less the identity
//     broken1, broken2...  The broken shares of the structure
//     stress               The stress besides the pressure, in Pa
//     sigma                Minus the modes' stress over the density, as in the model Maxwell
//
// The first two are read if present. Otherwise the fluid starts and flows in at rest, and they have
// no gradient at a wall. All use the scheme div(phi,sigma) and the solver of sigma.

#ifndef rhinn_rhinnModel_H
#define rhinn_rhinnModel_H

#include "law.H"

#include "IncompressibleTurbulenceModel.H"
#include "incompressible/transportModel/transportModel.H"
#include "laminarModel.H"
#include "surfaceFields.H"
#include "volFields.H"

namespace Foam
{

using incompressibleLaminarModel = laminarModel<IncompressibleTurbulenceModel<transportModel>>;

class rhinnModel : public incompressibleLaminarModel
{
    // From the dictionary

        dimensionedScalar density_;
        dimensionedScalar couplingViscosity_;
        scalar couplingLimit_;
        scalar largestRate_;
        List<scalarList> values_;  // by mode and parameter

    // The state. A law with no modes has one of no modulus, which stays at rest.

        PtrList<volSymmTensorField> tau_;
        PtrList<volScalarField> broken_;

    // What follows from the state

        volScalarField meanShare_;
        volSymmTensorField sigma_;
        volSymmTensorField stress_;

    bool warnedOfRate_ = false;

    // The numbers of cells, over all modes, in which a step was not the plain one.
    struct Troubles
    {
        label limited = 0;
        label unsolved = 0;
    };

    void readCoefficients();

    IOobject output(const word &name, IOobjectOption::readOption = IOobject::NO_READ) const;

    template<class Type>
    autoPtr<VolumeField<Type>> stateField(const word &name) const;

    // du_i/dx_j in the cells, and on the faces. OpenFOAM's own gradient is its transpose.
    tmp<volTensorField> gradientOf(const volVectorField &U) const;
    tmp<surfaceTensorField> faceGradientOf(const volVectorField &U, const volTensorField &) const;

    // A function of one mode, in every cell.
    template<class Type>
    tmp<VolumeField<Type>> inCells
    (
        law::Kernel *, const dimensionSet &, label mode, const volTensorField &gradient
    ) const;

    // The two kinematic viscosities that the momentum equation treats implicitly.
    tmp<surfaceScalarField> viscosity(const surfaceTensorField &gradient) const;
    tmp<surfaceScalarField> coupling(const volTensorField &, const surfaceScalarField &nu) const;

    template<class Type>
    tmp<fvMatrix<Type>> materialDerivative(const VolumeField<Type> &) const;
    word solverName() const;

    void advanceStructure(const volTensorField &gradient);
    void advanceMode(label mode, const volTensorField &gradient, Troubles &);
    void updateMeanShare();
    void updateStress(const volTensorField &gradient);
    void report(const volTensorField &gradient, const Troubles &);

public:

    TypeName("rhinn");

    rhinnModel
    (
        const alphaField &alpha,
        const rhoField &rho,
        const volVectorField &U,
        const surfaceScalarField &alphaRhoPhi,
        const surfaceScalarField &phi,
        const transportModel &transport,
        const word &propertiesName
    );

    bool read() override;

    tmp<volSymmTensorField> R() const override;

    tmp<volSymmTensorField> devRhoReff() const override;
    tmp<volSymmTensorField> devRhoReff(const volVectorField &U) const override;

    using incompressibleLaminarModel::divDevRhoReff;
    tmp<fvVectorMatrix> divDevRhoReff(volVectorField &U) const override;

    void correct() override;
};

}

#endif
