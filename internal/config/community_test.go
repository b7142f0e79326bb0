package config

import (
	"fmt"
	"testing"
)

func FuzzParseCommunity(f *testing.F) {
	for _, text := range []string{"64512:1", "large:4200000000:0:7", "NO_EXPORT", " 1 : 2 ", "65536:1"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		c, wrong := parseCommunity(text)
		if wrong != nil {
			var high, low uint16
			if _, err := fmt.Sscanf(text, "%d:%d", &high, &low); err == nil && fmt.Sprintf("%d:%d", high, low) == text {
				t.Errorf("%q is refused: %v", text, wrong)
			}
			return
		}
		if again, wrong := parseCommunity(c.String()); wrong != nil || again != c {
			t.Errorf("%q gives %v, and that gives %v, %v", text, c, again, wrong)
		}
	})
}
