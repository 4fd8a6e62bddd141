package mirror_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/crdsplit/crdsplit/packager/mirror"
)

func ExampleSync() {
	folder, err := os.MkdirTemp("", "mirror")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(folder)

	// LoadConfig reads the same from a crdsplit.yaml file.
	config := &mirror.Config{
		Destination: filepath.Join(folder, "layout"),
		Charts:      []mirror.Entry{{Name: "dns-operator", Repo: "../../charts"}},
	}
	opts := mirror.Options{LockFile: filepath.Join(folder, "crdsplit.lock")}
	for range 2 {
		report, err := mirror.Sync(context.Background(), config, opts)
		if err != nil {
			fmt.Println(err)
			return
		}
		fmt.Println(report.Summary())
	}
	// Output:
	// 1 published
	// 1 unchanged
}
