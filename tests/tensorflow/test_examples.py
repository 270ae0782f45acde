import doctest


def test_the_example_of_to_module(tf):
    from nearkin.tensorflow import module

    failed, attempted = doctest.testmod(module)
    assert attempted
    assert not failed
