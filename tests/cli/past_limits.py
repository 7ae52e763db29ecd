"""Run as a child process: under caps on memory and time, go past each limit and print the refusal."""

import json
import resource
import signal
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import bayesform as bf

CPU_SECONDS_EACH, ADDRESS_SPACE = 10, 3_000_000_000


def build_cases(directory):
    rng = np.random.default_rng(0)
    small = pd.DataFrame(rng.normal(size=(3000, 42)), columns=["y", "x", *(f"v{i}" for i in range(40))])
    small["code"] = [f"c{i}" for i in range(len(small))]
    count = 200_000
    large = pd.DataFrame({"y": rng.normal(size=count), "x": rng.normal(size=count), "id": np.arange(count)})
    large["other"], large["half"] = rng.permutation(count) // 10, large["id"] // 10
    many = " + ".join(small.columns[2:42])

    def model(formula, data=small, **settings):
        return lambda: bf.model(formula, data, **settings)

    def yaml(name, text):
        (directory / f"{name}.yaml").write_text(text)
        return model(directory / f"{name}.yaml")

    aliases = "".join(f"a{i + 1}: &a{i + 1} [{', '.join([f'*a{i}'] * 9)}]\n" for i in range(12))
    merges = "".join(f"a{i + 1}: &a{i + 1} {{<<: [{', '.join([f'*a{i}'] * 9)}]}}\n" for i in range(12))
    chain = [yaml(f"link{i}", f"extends: link{i + 1}.yaml") for i in range(30)]
    return {
        "length": model("y ~ " + "x + " * 20_000 + "x"),
        "brackets": model("y ~ " + "(" * 5000 + "x" + ")" * 5000),
        "signs": model("y ~ I(" + "-" * 5000 + "x)"),
        "products": model("y ~ I(" + "x * " * 5000 + "x)"),
        "filter": model("y ~ x", filter="not " * 5000 + "x"),
        "prior": model("y ~ x", priors={"x": "Normal(0, " + "HalfNormal(" * 2000 + "1" + ")" * 2001}),
        "power": model(f"y ~ ({many})**9"),
        "crossing": model(f"y ~ ({many}) * ({many}) * ({many}) * ({many})"),
        "order": model("y ~ " + ":".join(small.columns[2:14])),
        "polynomial": model("y ~ poly(x, 100000)"),
        "spline": model("y ~ bs(x, df=1000000000)"),
        "smooth": model("y ~ s(x, k=1000000)"),
        "process": model("y ~ hsgp(x, v1, v2, m=2000, c=2)"),
        "crossed_bases": model("y ~ bs(x, df=1000):bs(v1, df=1000)"),
        "categories": model("code ~ x", family="categorical"),
        "correlations": model("y ~ (code | C(x > 0))", correlate="C(x > 0)"),
        "id_factor": model("y ~ C(id)", large),
        "id_group": model("y ~ (1 | id)", large),
        "id_interaction": model("y ~ C(half):C(other)", large),
        "id_slopes": model("y ~ (C(half) | other)", large),
        "id_contrasts": model("y ~ S(half)", large),
        "draws": model("y ~ x", draws=10_000_000, chains=1000),
        "tuning": model("y ~ x", tune=10_000_000, chains=1000),
        "yaml_size": yaml("size", "# " + "x" * 6_000_000),
        "yaml_values": yaml("values", "a: [" + "1," * 2_000_000 + "]"),
        "yaml_aliases": yaml("aliases", "a0: &a0 [x]\n" + aliases),
        "yaml_merges": yaml("merges", "a0: &a0 {x: 1}\n" + merges),
        "yaml_self": yaml("self", "a: &a [*a]"),
        "yaml_depth": yaml("depth", "a: " + "[" * 100_000 + "]" * 100_000),
        "extends_cycle": yaml("cycle", "extends: cycle.yaml"),
        "extends_chain": chain[0],
    }


class CpuTimeout(BaseException):
    pass


def raise_timeout(*_):
    raise CpuTimeout


if __name__ == "__main__":
    signal.signal(signal.SIGPROF, raise_timeout)
    resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE))
    outcomes = {}
    for name, attempt in build_cases(Path(sys.argv[1])).items():
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS_EACH)
        try:
            attempt()
            outcomes[name] = ["accepted", ""]
        except (Exception, CpuTimeout) as error:
            kind = bf.BayesformError if isinstance(error, bf.BayesformError) else type(error)
            outcomes[name] = [kind.__name__, str(error)]
    signal.setitimer(signal.ITIMER_PROF, 0)
    print(json.dumps(outcomes))
