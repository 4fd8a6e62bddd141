package compat_test

import (
	"fmt"
	"log"

	"github.com/crdsplit/crdsplit/packager/compat"
)

func ExampleCompare() {
	crd := func(version string) compat.Set {
		return compat.Set{"widgets.example.com": []byte(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - {name: ` + version + `, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
`)}
	}
	report, err := compat.Compare(crd("v1beta1"), crd("v1"))
	if err != nil {
		log.Fatal(err)
	}
	for _, change := range report.Changes {
		fmt.Printf("%s: %s %s\n", change.Severity, change.Version, change.Detail)
	}
	// Output:
	// breaking: v1beta1 storage version removed
	// one-way: v1 storage version changed from v1beta1 to v1
	// harmless: v1 version added
}
