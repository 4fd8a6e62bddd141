package keep

import "testing"

func TestWithOptions(t *testing.T) {
	for _, test := range []struct {
		given   string
		isLarge bool
		want    string
	}{
		{"", false, "Prune=false,Delete=false"},
		{" Replace=true, ,Prune=confirm", false, "Replace=true,Prune=false,Delete=false"},
		{"PruneLast=true,ServerSideApply=false", true, "PruneLast=true,Prune=false,Delete=false,ServerSideApply=true"},
		{"ServerSideApply=true", false, "ServerSideApply=true,Prune=false,Delete=false"},
	} {
		got := WithOptions(test.given, test.isLarge)
		if got != test.want || HasOptions(test.given) || !HasOptions(got) || WithOptions(got, test.isLarge) != got {
			t.Errorf("WithOptions(%q, %t) = %q, want %q", test.given, test.isLarge, got, test.want)
		}
	}
}
