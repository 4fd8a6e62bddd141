package packager_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/crdsplit/crdsplit/packager"
	"github.com/crdsplit/crdsplit/packager/source"
)

func ExamplePackage() {
	layout, err := os.MkdirTemp("", "mirror")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(layout)

	result, err := packager.Package(context.Background(), packager.Options{
		Chart: source.Ref{Chart: "dns-operator", Repo: "../charts", Version: "^1"},
		Push:  layout, // or "oci://registry.example.com/charts"
	})
	if err != nil {
		fmt.Println(err)
		return
	}
	for _, chart := range result.Publication.Placements() {
		fmt.Println(chart.Status, chart.Name, chart.Version)
	}
	// Output:
	// pushed dns-operator-crds 1.4.0
	// pushed dns-operator 1.4.0
}
