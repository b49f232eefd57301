import pickle

import numpy as np

from dkmeans.errors import Parameter, ParameterError


def test_the_parameters_survive_the_way_back_from_a_worker():
    error = ParameterError("Pass ", Parameter("nodata", np.nan, of="open_data"), ".")
    copy = pickle.loads(pickle.dumps(error))
    assert isinstance(copy, ValueError)
    assert str(copy) == "Pass open_data(..., nodata=np.nan)."
    assert copy.worded(lambda parameter: parameter.name.upper()) == "Pass NODATA."
