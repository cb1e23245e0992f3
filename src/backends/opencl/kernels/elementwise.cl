// Element-wise layers with no other before them: an epilogue alone, which loads all its inputs.
#include "epilogue.cl"

kernel void elementwise(const int count, EPILOGUE_PARAMETERS) {
    const epilogue last = TAKE_EPILOGUE;
    const int index = get_global_id(0) * LANES;
    if (index < count) {
        store_results(&last, (reals)0.0f, index);
    }
}
