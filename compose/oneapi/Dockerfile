FROM intel/oneapi-basekit
COPY scale.cpp /src/
RUN mkdir /app && icpx -fsycl -O0 -g /src/scale.cpp -o /app/scale
