import numpy as np
import pytest


@pytest.fixture(scope="session")
def tf():
    """Imported by the first test that runs, and not while tests are collected: it takes seconds."""
    return pytest.importorskip("tensorflow")


@pytest.fixture
def answers(tf):
    """What a model's graph says. Tracing and optimising take half a second, so most tests run it eagerly."""
    from nearkin.tensorflow import to_module
    from nearkin.tensorflow.module import PredictorModule

    def run(model, rows, traced=False):
        module = to_module(model) if traced else PredictorModule(model, None)
        predict, rows = module.predict if traced else module.predict.python_function, np.asarray(rows, float)
        results = {name: part.numpy() for name, part in predict(tf.constant(rows)).items()}
        if not traced:  # the careful pass alone says the same
            module.search.distance.is_ordinary = False
            for name, part in predict(tf.constant(rows)).items():
                np.testing.assert_array_equal(part, results[name])
        if results["predictions"].dtype == object:
            results["predictions"] = np.vectorize(bytes.decode, "O")(results["predictions"])
        return results

    return run


@pytest.fixture
def assert_agrees(answers):
    def check(model, rows, traced=False):
        results = answers(model, rows, traced)
        distances, neighbors = model.kneighbors(rows, results["neighbors"].shape[1])
        np.testing.assert_array_equal(results["neighbors"], neighbors)
        np.testing.assert_allclose(results["distances"], distances, rtol=1e-12)
        if hasattr(model, "predict_proba"):
            np.testing.assert_array_equal(results["predictions"], model.predict(rows))
            np.testing.assert_allclose(
                results["probabilities"], model.predict_proba(rows), rtol=0, atol=1e-12
            )
        else:
            np.testing.assert_allclose(results["predictions"], model.predict(rows), rtol=1e-12, atol=1e-12)

    return check
