package oci_test

import (
	"context"
	"fmt"
	"os"

	"helm.sh/helm/v3/pkg/chart"

	"github.com/crdsplit/crdsplit/oci"
)

func ExampleStore_Push() {
	dir := must(os.MkdirTemp("", "layout"))
	defer os.RemoveAll(dir)

	client := must(oci.NewClient(oci.Options{}))
	store := must(client.Destination(dir)) // or "oci://registry.example.com/charts"
	artifact := must(oci.NewArtifact(oci.ChartContent{
		Metadata: &chart.Metadata{Name: "app", Version: "1.0.0"},
		Archive:  []byte("the bytes of app-1.0.0.tgz"),
	}))
	for range 2 {
		outcomes := must(store.Push(context.Background(), oci.PushOptions{}, artifact))
		fmt.Println(outcomes[0].Status)
	}
	// Output:
	// pushed
	// unchanged
}
