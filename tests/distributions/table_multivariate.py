"""The distributions of vectors and matrices."""

from types import SimpleNamespace

import mpmath as mp
import numpy as np
from scipy import special, stats

import ppl as pm
from ppl.distributions.constraints import (
    Interval,
    Vector,
    positive,
    positive_whole,
    real_vector,
)
from ppl.distributions.families.multivariate_normal import SPREADS
from ppl.distributions.matrix_constraints import positive_definite
from tests.distributions.harness import Row

NEVER = -np.inf
EYE = np.eye(2)


def covariance(cov=None, tau=None, chol=None):
    return cov if cov is not None else chol @ chol.T if tau is None else np.linalg.inv(tau)


def standardised(draws, mu, spread):
    return np.linalg.solve(np.linalg.cholesky(covariance(**spread)), (draws - mu).T).T


def normal_statistics(draws, mu, **spread):
    z = standardised(draws, mu, spread)
    return [(z, stats.norm()), (np.square(z).sum(axis=1), stats.chi2(len(mu)))]


def student_statistics(draws, nu, mu, **spread):
    z = standardised(draws, mu, spread)
    return [(z[:, -1], stats.t(nu)), (np.square(z).mean(axis=1), stats.f(len(mu), nu))]


def student_pdf(x, nu, mu, cov):
    k, delta, cov = len(x), mp.matrix(list(x - mu)), mp.matrix(cov.tolist())
    distance = (delta.T * cov**-1 * delta)[0]
    constant = mp.rf(nu / 2, k / 2) / mp.sqrt((nu * mp.pi) ** k * mp.det(cov))
    return constant * (1 + distance / nu) ** (-(nu + k) / 2)


def lkj_logpdf(matrix, eta):
    """Theorem 5 of Lewandowski, Kurowicka and Joe (2009), in the form with beta functions."""
    n, constant = len(matrix), 0.0
    for k in range(1, n):
        b = eta + (n - k - 1) / 2
        constant += (2 * eta - 2 + n - k) * (n - k) * np.log(2) + (n - k) * special.betaln(b, b)
    return (eta - 1) * np.linalg.slogdet(matrix).logabsdet - constant


def lkj(eta, n):
    def logpdf(x):
        matrix = np.zeros((n, n))
        matrix[np.triu_indices(n, 1)] = x
        return lkj_logpdf(matrix + matrix.T + np.eye(n), eta)

    return SimpleNamespace(logpdf=logpdf)


def lkj_marginal(eta, n):
    return stats.beta(eta - 1 + n / 2, eta - 1 + n / 2, loc=-1, scale=2)


def scales_and_correlations(packed, n):
    factor = np.zeros((*packed.shape[:-1], n, n), packed.dtype)
    factor[..., *np.tril_indices(n)] = packed
    cov = factor @ factor.swapaxes(-1, -2)
    scales = np.sqrt(np.diagonal(cov, 0, -2, -1))
    return scales, cov / scales[..., None] / scales[..., None, :]


def lkj_cholesky(eta, lam, n=3):
    """From the laws of scales and correlations, with the Jacobian by complex steps."""

    def logpdf(packed):
        scales, matrix = scales_and_correlations(packed, n)
        moved = scales_and_correlations(packed + 1e-30j * np.eye(len(packed)), n)
        jacobian = np.hstack([moved[0], moved[1][:, *np.triu_indices(n, 1)]]).imag * 1e30
        prior = stats.expon.logpdf(scales, scale=1 / lam).sum() + lkj_logpdf(matrix, eta)
        return prior + np.linalg.slogdet(jacobian).logabsdet

    return SimpleNamespace(logpdf=logpdf)


def lkj_cholesky_statistics(draws, eta, lam):
    scales, matrix = scales_and_correlations(draws, 3)
    return [(scales * lam, stats.expon()), (matrix[:, 1, 2], lkj_marginal(eta, 3))]


def wishart_statistics(draws, nu, V):
    directions = [np.array([1.0, 0, 0]), np.array([0.5, -1, 2])]
    return [(v @ draws @ v / (v @ V @ v), stats.chi2(nu)) for v in directions]


def dirichlet_multinomial_pmf(x, n, a):
    each = mp.fprod(mp.rf(weight, k) / mp.factorial(k) for weight, k in zip(a, x, strict=True))
    return each * mp.factorial(n) / mp.rf(mp.fsum(a), n)


ROWS = [
    *[
        Row(
            pm.MvNormal,
            lambda mu, **spread: stats.multivariate_normal(mu, covariance(**spread)),
            label=kind,
            domains={"mu": real_vector, kind: domain},
            shapes={"mu": (3,), kind: (3, 3)},
            tails=False,
            statistics=normal_statistics,
            edges=[([0, 1e150], {"mu": [0, 0], kind: EYE}, -5e299)],
        )
        for kind, domain in SPREADS.items()
    ],
    *[
        Row(
            pm.MvStudentT,
            lambda nu, mu, **spread: stats.multivariate_t(mu, covariance(**spread), nu),
            label=kind,
            domains={"nu": Interval(1.0), "mu": real_vector, kind: domain},
            shapes={"mu": (3,), kind: (3, 3)},
            tails=False,
            statistics=student_statistics,
            pdf=student_pdf,
            huge=[([1, -2], {"nu": 1e14, "mu": [0, 1], "cov": [[2, 1], [1, 3]]})],
        )
        for kind, domain in SPREADS.items()
    ],
    Row(
        pm.MatrixNormal,
        lambda mu, rowchol, coltau: stats.matrix_normal(
            mu, covariance(chol=rowchol), covariance(tau=coltau)
        ),
        domains={"mu": Vector(real_vector), "rowchol": SPREADS["chol"], "coltau": SPREADS["tau"]},
        shapes={"mu": (2, 3), "rowchol": (2, 2), "coltau": (3, 3)},
        tails=False,
    ),
    Row(
        pm.Dirichlet,
        lambda a: stats.dirichlet(a),
        domains={"a": Vector(Interval(0.7))},
        shapes={"a": (4,)},
        tails=False,
        statistics=lambda draws, a: [(draws[:, 1], stats.beta(a[1], a.sum() - a[1]))],
        edges=[
            ([0, 0.5, 0.5], {"a": [1, 1, 1]}, np.log(2)),
            ([0, 0.5, 0.5], {"a": [2, 1, 1]}, NEVER),
            ([0.2, 0.5, 0.5], {"a": [1, 1, 1]}, NEVER),
            ([-0.2, 0.7, 0.5], {"a": [1, 1, 1]}, NEVER),
        ],
    ),
    Row(
        pm.Multinomial,
        lambda n, p: stats.multinomial(n, p / p.sum()),
        shapes={"p": (3,)},
        tails=False,
        statistics=lambda draws, n, p: [(draws[:, 2], stats.binom(n, p[2] / p.sum()))],
        edges=[
            ([0, 3], {"n": 3, "p": [0, 1]}, 0),
            ([0, 0], {"n": 0, "p": [0.5, 0.5]}, 0),
            ([1, 2], {"n": 3, "p": [0, 1]}, NEVER),
            ([1, 1], {"n": 3, "p": [0.5, 0.5]}, NEVER),
            ([-1, 4], {"n": 3, "p": [0.5, 0.5]}, NEVER),
            ([1.5, 1.5], {"n": 3, "p": [0.5, 0.5]}, NEVER),
        ],
    ),
    Row(
        pm.DirichletMultinomial,
        lambda n, a: stats.dirichlet_multinomial(a, n),
        domains=pm.DirichletMultinomial.domains | {"n": positive_whole},
        shapes={"a": (3,)},
        tails=False,
        statistics=lambda draws, n, a: [(draws[:, 0], stats.betabinom(n, a[0], a[1:].sum()))],
        pdf=dirichlet_multinomial_pmf,
        huge=[([5, 0, 15], {"n": 20, "a": [2e13, 1e13, 7e13]})],
        edges=[([0, 0], {"n": 0, "a": [1, 2]}, 0), ([1, 1], {"n": 3, "a": [1, 2]}, NEVER)],
    ),
    Row(
        pm.LKJCorr,
        lambda eta: lkj(eta, 4),
        build=lambda eta: pm.LKJCorr.dist(eta, 4),
        domains={"eta": Interval(0.9)},
        tails=False,
        statistics=lambda draws, eta: [(column, lkj_marginal(eta, 4)) for column in draws.T],
        edges=[
            # The volume of the 4 by 4 correlation matrices is 32 pi**2 / 27.
            ([0.1] * 6, {"eta": 1}, -np.log(32 * np.pi**2 / 27)),
            ([-0.5] * 6, {"eta": 1}, NEVER),
        ],
    ),
    Row(
        pm.LKJCholeskyCov,
        lkj_cholesky,
        build=lambda eta, lam: pm.LKJCholeskyCov.dist(eta, 3, pm.Exponential.dist(lam)),
        domains={"eta": Interval(0.9), "lam": positive},
        shapes={"lam": (3,)},
        tails=False,
        statistics=lkj_cholesky_statistics,
        edges=[([1, 0, -1, 0, 0, 1], {"eta": 1, "lam": 1}, NEVER)],
    ),
    Row(
        pm.Wishart,
        lambda nu, V: stats.wishart(nu, V),
        domains={"nu": Interval(4.0), "V": positive_definite},
        shapes={"V": (3, 3)},
        tails=False,
        statistics=wishart_statistics,
        edges=[
            ([[1, 2], [2, 1]], {"nu": 3, "V": EYE}, NEVER),
            ([[1, 0.5], [0, 1]], {"nu": 3, "V": EYE}, NEVER),
        ],
    ),
]
