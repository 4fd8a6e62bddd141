package packager_test

import (
	"os"
	"testing"

	"github.com/crdsplit/crdsplit/packager"
)

func TestMain(m *testing.M) {
	packager.ServeWorker()
	os.Exit(m.Run())
}
