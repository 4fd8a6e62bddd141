package helmcmd_test

import (
	"strings"
	"testing"

	"github.com/crdsplit/crdsplit/internal/helmcmd"
)

func TestCommands(t *testing.T) {
	const mirror = "oci://registry.example.com/charts"
	usual := helmcmd.Commands{
		Release:   helmcmd.ReleaseName("My.App"),
		Namespace: "apps",
		Parent:    helmcmd.InFile("out dir/My.App-1.0.0.tgz"),
		Companion: helmcmd.InRepository(mirror, "definitions", "1.0.0"),
		Off:       []string{"definitions.enabled=false"},
	}
	longName := strings.Repeat("a", 47) + "-long"
	long := helmcmd.Commands{Release: longName, Companion: helmcmd.InRepository("https://example.com", "c", "1")}

	for _, test := range []struct{ got, want string }{
		{
			usual.InstallCompanion(),
			"helm install my-app-crds " + mirror + "/definitions --version 1.0.0 --namespace apps",
		},
		{
			usual.InstallParentWithoutCRDs(),
			"helm install my-app 'out dir/My.App-1.0.0.tgz' --namespace apps --set definitions.enabled=false",
		},
		{
			usual.Migrate(mirror),
			"crdsplit cluster migrate my-app --mirror " + mirror + " --namespace apps",
		},
		{
			long.Adopt(),
			"helm upgrade --install " + longName[:47] + "-crds c --repo https://example.com --version 1" +
				" --take-ownership --set-string parent.releaseName=" + longName,
		},
	} {
		if test.got != test.want {
			t.Errorf("got  %s\nwant %s", test.got, test.want)
		}
	}
}
