from . import datasets as datasets
from ._warnings import ConvergenceWarning as ConvergenceWarning
from ._warnings import DataWarning as DataWarning
from ._warnings import TruncationWarning as TruncationWarning
from .checks.calibration import calibrate as calibrate
from .checks.check import check as check
from .checks.held_out import compare_densities as compare_densities
from .checks.learning import learning_path as learning_path
from .checks.total_variance import total_variance as total_variance
from .density.kernel import KernelDensity as KernelDensity
from .density.neighbours import KNNDensity as KNNDensity
from .density.region import region_density as region_density
from .factories.beta_binomial import beta_binomial_model as beta_binomial_model
from .factories.dirichlet_categorical import (
    dirichlet_categorical_model as dirichlet_categorical_model,
)
from .factories.dirichlet_process import dirichlet_process_model as dirichlet_process_model
from .factories.dp_mixture import dp_mixture_model as dp_mixture_model
from .factories.from_pymc import mixture_from_pymc as mixture_from_pymc
from .factories.gamma_poisson import gamma_poisson_model as gamma_poisson_model
from .factories.gamma_precision import gamma_precision_model as gamma_precision_model
from .factories.gibbs import MixtureGibbs as MixtureGibbs
from .factories.normal_gamma import normal_gamma_model as normal_gamma_model
from .factories.normal_inverse_wishart import (
    normal_inverse_wishart_model as normal_inverse_wishart_model,
)
from .factories.normal_mean import normal_mean_model as normal_mean_model
from .factories.sticks import stick_breaking as stick_breaking
from .factories.student_t import student_t_model as student_t_model
from .families.beta_binomial import BetaBinomial as BetaBinomial
from .families.diagonal_normal_gamma import DiagonalNormalGamma as DiagonalNormalGamma
from .families.dirichlet_categorical import DirichletCategorical as DirichletCategorical
from .families.gamma import Gamma as Gamma
from .families.gamma_poisson import GammaPoisson as GammaPoisson
from .families.gamma_precision import GammaPrecision as GammaPrecision
from .families.normal_gamma import NormalGamma as NormalGamma
from .families.normal_inverse_wishart import NormalInverseWishart as NormalInverseWishart
from .families.normal_mean import NormalMean as NormalMean
from .families.student_t import StudentT as StudentT
from .mixture.fit import MixtureFit as MixtureFit
from .mixture.priors import DPMixture as DPMixture
from .mixture.priors import MixtureOfFiniteMixtures as MixtureOfFiniteMixtures
from .mixture.priors import PitmanYorMixture as PitmanYorMixture
from .mixture.sampling import fit_mixture as fit_mixture
from .plots.density import plot_density as plot_density
from .plots.learning import plot_learning_path as plot_learning_path
from .plots.mixture import plot_n_clusters as plot_n_clusters
from .plots.mixture import plot_partition as plot_partition
from .plots.mixture import plot_similarity as plot_similarity
from .plots.posterior import plot_posterior as plot_posterior
from .plots.process import plot_base as plot_base
from .plots.process import plot_cdf_band as plot_cdf_band
from .plots.process import plot_measure as plot_measure
from .plots.process import plot_seating as plot_seating
from .plots.reports import plot_calibration as plot_calibration
from .plots.reports import plot_check as plot_check
from .plots.student_t import plot_student_t_weights as plot_student_t_weights
from .process.dirichlet import DirichletProcess as DirichletProcess
from .process.restaurant import ChineseRestaurant as ChineseRestaurant

__version__: str
