// Browser storage, kept apart for each console on one origin. A browser may
// forbid storage or have it full; the page then only forgets.

function store(area) {
  const key = (name) => `spillway:${location.pathname}:${name}`;
  return {
    get(name) {
      try {
        return JSON.parse(window[area].getItem(key(name)));
      } catch {
        return null;
      }
    },
    set(name, value) {
      try {
        window[area].setItem(key(name), JSON.stringify(value));
      } catch {
        // Forgotten at the next load.
      }
    },
  };
}

export const preferences = store('localStorage');
export const session = store('sessionStorage');
