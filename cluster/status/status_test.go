package status

import (
	"testing"

	"github.com/crdsplit/crdsplit/cluster/protect"
	"github.com/crdsplit/crdsplit/cluster/release"
)

func TestThreat(t *testing.T) {
	type history = []*release.Revision
	with := func(place release.Place, step release.Step) *release.Revision {
		return &release.Revision{CRDs: []release.CRD{{Name: "a", Place: place, DeletedBy: step}}}
	}
	var (
		without  = &release.Revision{}
		failed   = &release.Revision{Status: release.Failed}
		bare     = with(release.InManifest, release.Uninstall)
		kept     = with(release.InManifest, "")
		inFolder = with(release.InFolder, "")
		keep     = protect.Marks{Keep: true}
	)
	for name, test := range map[string]struct {
		revisions history
		marks     protect.Marks
		want      string
	}{
		"an uninstall ignores the live policy":    {history{bare}, keep, "uninstall"},
		"a rollback strips the policy":            {history{bare, kept}, keep, "rollback"},
		"a rollback brings the CRD back":          {history{bare, without}, keep, "rollback"},
		"a rollback drops a CRD without policy":   {history{without, kept}, protect.Marks{}, "rollback"},
		"a rollback leaves a CRD with the policy": {history{without, kept}, keep, ""},
		"a failed upgrade hides no rollback":      {history{kept, failed}, protect.Marks{}, "rollback"},
		"Helm never deletes from crds/":           {history{without, inFolder}, protect.Marks{}, ""},
		"a delete hook deletes it": {
			history{with(release.InHook, release.Uninstall)}, keep, "uninstall",
		},
		"a rollback hook deletes it": {history{with(release.InHook, release.Rollback)}, keep, "rollback"},
		"a test hook deletes it":     {history{with(release.InHook, release.Test)}, keep, "test"},
		"the lock stops everything":  {history{bare}, protect.Marks{Lock: true}, ""},
	} {
		if got := threat(&release.Release{Revisions: test.revisions}, "a", test.marks); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
	if got := threat(&release.Release{Tool: release.ArgoCD}, "a", keep); got != "prune" {
		t.Errorf("Argo CD ignores Helm's policy, but the threat is %q", got)
	}
}
