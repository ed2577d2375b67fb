# The Debian package, and the tests of it and of the image. These two need root, and `make test` leaves them out.

DEB_TREE := build/deb/outboxd
DEB_SOURCES := Makefile $(wildcard README.md) completion conf debian docs man mk monitoring scripts sql src systemd \
    tests/tests.mk
PACKAGE_TEST = $(PYTHON) -m pytest -p system.conftest --verbose --timeout=1200 $(PACKAGE_TEST_ARGS)

.PHONY: deb test-deb test-image

# In a copy, since dpkg writes into the tree and beside it.
deb: | packages-build packages-deb
	rm -rf build/deb
	mkdir -p $(DEB_TREE)
	cp --archive --parents $(DEB_SOURCES) $(DEB_TREE)
	cd $(DEB_TREE) && env -u MAKEFLAGS -u FLAVOR dpkg-buildpackage --build=binary --no-sign
	@ls build/deb/*.deb

test-deb: deb $(VENV)/installed | packages-services packages-containers
	lintian --fail-on error,warning --display-info build/deb/*.changes
	$(PACKAGE_TEST) tests/packages/test_deb.py

test-image: $(VENV)/installed | packages-services packages-containers
	$(PACKAGE_TEST) tests/packages/test_image.py
