asymmetry.wasm: asymmetry.c sulcus.h
	clang --target=wasm32 -O2 -mbulk-memory -Wall -Wextra -Werror -nostdlib -Wl,--no-entry,--strip-all -o $@ $<
