# The assembler embeds the status page, and the compiler's dependency lists do not show that.
$(OUT)/obj/src/service/page.o: $(wildcard src/service/page/*)
