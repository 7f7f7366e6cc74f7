import gc

import pytest

from monai_temporal.utils.importing import import_monai_for_good, without_collecting


def test_collection_is_as_it_was_after_the_block_even_if_it_fails():
    with pytest.raises(ImportError), without_collecting():
        with without_collecting():
            pass
        assert not gc.isenabled()
        raise ImportError
    assert gc.isenabled()


def test_a_program_that_has_monai_already_keeps_collecting_its_own_garbage():
    frozen = gc.get_freeze_count()
    import_monai_for_good()
    assert gc.get_freeze_count() == frozen
