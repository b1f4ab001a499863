// The option `unidirectional`, for a flow along x that changes only across it.
//
// There the pressure does no more than balance the normal stresses. Dropping the velocity that
// those would drive is then exact, and spares the solver a pressure equation that converges slowly
// beside a high viscosity, and not at all beside a plug.

#include "addToRunTimeSelectionTable.H"
#include "fvOption.H"
#include "volFields.H"

namespace Foam
{
namespace fv
{

class unidirectional : public option
{
public:

    TypeName("unidirectional");

    unidirectional(const word &name, const word &type, const dictionary &dict, const fvMesh &mesh)
    :
        option(name, type, dict, mesh)
    {
        fieldNames_.resize(1, "U");
        resetApplied();
    }

    using option::correct;

    void correct(volVectorField &U) override
    {
        for (vector &velocity : U.primitiveFieldRef()) velocity = vector(velocity.x(), 0, 0);
        U.correctBoundaryConditions();
    }
};

defineTypeNameAndDebug(unidirectional, 0);
addToRunTimeSelectionTable(option, unidirectional, dictionary);

}
}
