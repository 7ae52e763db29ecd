"""Which engine runs, and why. Each is imported only when it does."""

from bayesform.engines.protocol import Engine
from bayesform.errors import SpecError
from bayesform.models.definition import ResolvedModel
from bayesform.utils.progress import Progress


def choose_engine(model: ResolvedModel) -> tuple[str, str]:
    sampler = model.spec.sampler
    if sampler.method == "nutpie":
        return ("native", "the default") if sampler.engine == "auto" else (sampler.engine, "as requested")
    if sampler.engine == "native":
        raise SpecError(
            f"The native engine does not cover method='{sampler.method}'. Use engine='auto' or 'bambi'."
        )
    return "bambi", f"method='{sampler.method}' runs through Bambi"


def start_engine(name: str, model: ResolvedModel, progress: Progress) -> Engine:
    if name == "native":
        from bayesform.engines.native.engine import NativeEngine

        return NativeEngine(model, progress)
    from bayesform.engines.bambi.engine import BambiEngine

    return BambiEngine(model, progress)
