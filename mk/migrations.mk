# Builds sql/migrations into the binary, as the rows of an array in src/postgres/schema.c.

MIGRATIONS := $(sort $(wildcard sql/migrations/*.sql))
MIGRATIONS_USERS := $(OUT)/obj/src/postgres/schema.o tidy/src/postgres/schema.c

$(MIGRATIONS_USERS): $(OUT)/generated/migrations.inc
$(MIGRATIONS_USERS): PREPROCESS += -I$(OUT)/generated

# The directory changes when a file is removed or renamed.
$(OUT)/generated/migrations.inc: $(MIGRATIONS) sql/migrations mk/migrations.mk
	@mkdir -p $(@D)
	@for file in $(MIGRATIONS); do \
	    echo "{ \"$$(basename $$file .sql)\","; \
	    sed 's/[\\"?]/\\&/g; s/.*/  "&\\n"/' $$file || exit; \
	    echo "},"; \
	done >$@
