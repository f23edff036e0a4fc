# The unit test runs natively. `heatshield hook build` makes the component, and restores the SDK.
SDK = .heatshield/sdk
SOURCES = $(wildcard *.c src/*.c $(SDK)/src/*.c $(SDK)/native/*.c)

.PHONY: test
test:
	mkdir -p .heatshield
	$(CC) @compile_flags.txt -I$(SDK) -g $(CFLAGS) $(SOURCES) -lm -o .heatshield/test
	.heatshield/test
