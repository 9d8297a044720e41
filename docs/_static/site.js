// The theme's icons have titles, such as "Light mode". A search would try to highlight those, and throw.
document.querySelectorAll("svg symbol title").forEach((title) => title.remove());
