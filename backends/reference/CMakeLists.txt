volute_add_backend(reference)
# -O3 vectorises the innermost loops. Contraction would make results depend on the processor.
target_compile_options(volute-reference PRIVATE -O3 -ffp-contract=off)
