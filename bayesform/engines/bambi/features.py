"""What Bambi cannot express. It imports nothing of Bambi, so that the check is immediate."""

from bayesform.errors import SpecError
from bayesform.models.definition import ResolvedModel


def require_bambi_features(model: ResolvedModel) -> None:
    features = {
        "mi() or me()": any(each.latent_columns for each in model.likelihoods),
        "a list of imputed data sets": model.imputation_count > 1,
        "autocorrelated residuals, ar()": any(each.autoregression for each in model.likelihoods),
        "several responses": len(model.likelihoods) > 1,
        "a non-linear formula": not model.is_linear,
    }
    features |= {
        f"{term.bambi_limitation}, as in {term.name}": True for term in model.terms if term.bambi_limitation
    }
    if feature := next((name for name, is_used in features.items() if is_used), None):
        raise SpecError(f"Bambi cannot express {feature}. Use to_pymc(), or the native engine.")
