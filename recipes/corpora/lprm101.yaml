# The 101 tables of the benchmark: 70 for pretraining, 21 held out, and at the end ten with only a source.
# See docs/recipes.md. `target` and `drop` name the site's columns. Ids, creators and licences are partly unverified.
max_rows: 20000  # of each fetched table, by a seeded sample
tables:
  - name: 1000-Cameras
    fetch: openml/43714
    target: Price
    drop: [Model]
    role: pretrain
    url: https://www.openml.org/d/43714
    creators: Petra Isenberg, Pierre Dragicevic and Yvonne Jansen
  - name: 1027_ESL
    fetch: pmlb/1027_ESL
    target: target
    role: pretrain
    url: https://github.com/EpistasisLab/pmlb/tree/master/datasets/1027_ESL
    creators: PMLB (Olson et al. 2017; Romano et al. 2021), from OpenML
    license: MIT (the collection)
  - name: 1028_SWD
    fetch: pmlb/1028_SWD
    target: target
    role: pretrain
    url: https://github.com/EpistasisLab/pmlb/tree/master/datasets/1028_SWD
    creators: PMLB (Olson et al. 2017; Romano et al. 2021), from OpenML
    license: MIT (the collection)
  - name: 1029_LEV
    fetch: pmlb/1029_LEV
    target: target
    role: pretrain
    url: https://github.com/EpistasisLab/pmlb/tree/master/datasets/1029_LEV
    creators: PMLB (Olson et al. 2017; Romano et al. 2021), from OpenML
    license: MIT (the collection)
  - name: 1030_ERA
    fetch: pmlb/1030_ERA
    target: target
    role: pretrain
    url: https://github.com/EpistasisLab/pmlb/tree/master/datasets/1030_ERA
    creators: PMLB (Olson et al. 2017; Romano et al. 2021), from OpenML
    license: MIT (the collection)
  - name: 1193_BNG_lowbwt
    fetch: pmlb/1193_BNG_lowbwt
    target: target
    role: pretrain
    url: https://github.com/EpistasisLab/pmlb/tree/master/datasets/1193_BNG_lowbwt
    creators: PMLB (Olson et al. 2017; Romano et al. 2021), from OpenML
    license: MIT (the collection)
  - name: 1199_BNG_echoMonths
    fetch: pmlb/1199_BNG_echoMonths
    target: target
    role: held_out
    url: https://github.com/EpistasisLab/pmlb/tree/master/datasets/1199_BNG_echoMonths
    creators: PMLB (Olson et al. 2017; Romano et al. 2021), from OpenML
    license: MIT (the collection)
  - name: 1201_BNG_breastTumor
    fetch: pmlb/1201_BNG_breastTumor
    target: target
    role: held_out
    url: https://github.com/EpistasisLab/pmlb/tree/master/datasets/1201_BNG_breastTumor
    creators: PMLB (Olson et al. 2017; Romano et al. 2021), from OpenML
    license: MIT (the collection)
  - name: 1203_BNG_pwLinear
    fetch: pmlb/1203_BNG_pwLinear
    target: target
    role: pretrain
    twins: [215_2dplanes]
    url: https://github.com/EpistasisLab/pmlb/tree/master/datasets/1203_BNG_pwLinear
    creators: PMLB (Olson et al. 2017; Romano et al. 2021), from OpenML
    license: MIT (the collection)
  - name: 197_cpu_act
    fetch: pmlb/197_cpu_act
    target: target
    role: pretrain
    twins: [227_cpu_small]
    url: https://github.com/EpistasisLab/pmlb/tree/master/datasets/197_cpu_act
    creators: PMLB (Olson et al. 2017; Romano et al. 2021), from OpenML
    license: MIT (the collection)
  - name: 215_2dplanes
    fetch: pmlb/215_2dplanes
    target: target
    role: pretrain
    twins: [1203_BNG_pwLinear]
    url: https://github.com/EpistasisLab/pmlb/tree/master/datasets/215_2dplanes
    creators: PMLB (Olson et al. 2017; Romano et al. 2021), from OpenML
    license: MIT (the collection)
  - name: 218_house_8L
    fetch: pmlb/218_house_8L
    target: target
    role: pretrain
    twins: [house_16H]
    url: https://github.com/EpistasisLab/pmlb/tree/master/datasets/218_house_8L
    creators: PMLB (Olson et al. 2017; Romano et al. 2021), from OpenML
    license: MIT (the collection)
  - name: 225_puma8NH
    fetch: pmlb/225_puma8NH
    target: target
    role: pretrain
    url: https://github.com/EpistasisLab/pmlb/tree/master/datasets/225_puma8NH
    creators: PMLB (Olson et al. 2017; Romano et al. 2021), from OpenML
    license: MIT (the collection)
  - name: 227_cpu_small
    fetch: pmlb/227_cpu_small
    target: target
    role: pretrain
    twins: [197_cpu_act]
    url: https://github.com/EpistasisLab/pmlb/tree/master/datasets/227_cpu_small
    creators: PMLB (Olson et al. 2017; Romano et al. 2021), from OpenML
    license: MIT (the collection)
  - name: 294_satellite_image
    fetch: pmlb/294_satellite_image
    target: target
    role: pretrain
    url: https://github.com/EpistasisLab/pmlb/tree/master/datasets/294_satellite_image
    creators: PMLB (Olson et al. 2017; Romano et al. 2021), from OpenML
    license: MIT (the collection)
  - name: 344_mv
    fetch: pmlb/344_mv
    target: target
    role: pretrain
    url: https://github.com/EpistasisLab/pmlb/tree/master/datasets/344_mv
    creators: PMLB (Olson et al. 2017; Romano et al. 2021), from OpenML
    license: MIT (the collection)
  - name: 503_wind
    fetch: pmlb/503_wind
    target: target
    role: pretrain
    twins: [Wind]
    url: https://github.com/EpistasisLab/pmlb/tree/master/datasets/503_wind
    creators: PMLB (Olson et al. 2017; Romano et al. 2021), from OpenML
    license: MIT (the collection)
  - name: 529_pollen
    fetch: pmlb/529_pollen
    target: target
    role: pretrain
    url: https://github.com/EpistasisLab/pmlb/tree/master/datasets/529_pollen
    creators: PMLB (Olson et al. 2017; Romano et al. 2021), from OpenML
    license: MIT (the collection)
  - name: 537_houses
    fetch: pmlb/537_houses
    target: target
    role: pretrain
    twins: [CalHousing]
    url: https://github.com/EpistasisLab/pmlb/tree/master/datasets/537_houses
    creators: PMLB (Olson et al. 2017; Romano et al. 2021), from OpenML
    license: MIT (the collection)
  - name: 547_no2
    fetch: pmlb/547_no2
    target: target
    role: held_out
    url: https://github.com/EpistasisLab/pmlb/tree/master/datasets/547_no2
    creators: PMLB (Olson et al. 2017; Romano et al. 2021), from OpenML
    license: MIT (the collection)
  - name: 564_fried
    fetch: pmlb/564_fried
    target: target
    role: pretrain
    twins: [595_fri_c0_1000_10, 593_fri_c1_1000_10]
    url: https://github.com/EpistasisLab/pmlb/tree/master/datasets/564_fried
    creators: PMLB (Olson et al. 2017; Romano et al. 2021), from OpenML
    license: MIT (the collection)
  - name: 593_fri_c1_1000_10
    fetch: pmlb/593_fri_c1_1000_10
    target: target
    role: pretrain
    twins: [564_fried, 595_fri_c0_1000_10]
    url: https://github.com/EpistasisLab/pmlb/tree/master/datasets/593_fri_c1_1000_10
    creators: PMLB (Olson et al. 2017; Romano et al. 2021), from OpenML
    license: MIT (the collection)
  - name: 595_fri_c0_1000_10
    fetch: pmlb/595_fri_c0_1000_10
    target: target
    role: pretrain
    twins: [564_fried, 593_fri_c1_1000_10]
    url: https://github.com/EpistasisLab/pmlb/tree/master/datasets/595_fri_c0_1000_10
    creators: PMLB (Olson et al. 2017; Romano et al. 2021), from OpenML
    license: MIT (the collection)
  - name: AIRFOIL
    fetch: uci/291
    target: scaled-sound-pressure
    role: pretrain
    url: https://archive.ics.uci.edu/dataset/291
    creators: Thomas Brooks, D. Pope, Michael Marcolini
    license: CC BY 4.0
  - name: APARTMENTS
    fetch: uci/555
    target: price
    drop: [id, title, body, amenities, address, price_display, currency, fee]
    role: pretrain
    url: https://archive.ics.uci.edu/dataset/555
    license: CC BY 4.0
  - name: Abalone
    fetch: uci/1
    target: Rings
    role: held_out
    url: https://archive.ics.uci.edu/dataset/1
    creators: Warwick Nash, Tracy Sellers, Simon Talbot, Andrew Cawthorn, Wes Ford
    license: CC BY 4.0
  - name: Ailerons
    fetch: dcc/ailerons.tgz
    target: goal
    role: pretrain
    url: https://www.dcc.fc.up.pt/~ltorgo/Regression/ailerons.html
    creators: Rui Camacho
  - name: AmericanHousePrices
    fetch: kaggle/jeremylarcher/american-house-prices-and-demographics-of-top-cities
    target: Price
    drop: [Address]
    role: pretrain
    url: https://www.kaggle.com/datasets/jeremylarcher/american-house-prices-and-demographics-of-top-cities
    creators: Kaggle user jeremylarcher (uploader)
  - name: AvocadoPrices
    fetch: kaggle/neuromusic/avocado-prices
    target: AveragePrice
    drop: ['Unnamed: 0', Date]
    role: pretrain
    url: https://www.kaggle.com/datasets/neuromusic/avocado-prices
    creators: Kaggle user neuromusic (uploader)
  - name: BIAS_CORRECTION
    fetch: uci-zip/514/bias+correction+of+numerical+prediction+model+temperature+forecast
    target: Next_Tmax
    drop: [Date, Next_Tmin]
    role: pretrain
    url: https://archive.ics.uci.edu/dataset/514
    creators: Dongjin Cho, Cheolhee Yoo, Jungho Im, Dong-Hyun Cha
    license: CC BY 4.0
  - name: BigMartSales
    fetch: kaggle/brijbhushannanda1979/bigmart-sales-data/Train.csv
    target: Item_Outlet_Sales
    drop: [Item_Identifier]
    role: pretrain
    url: https://www.kaggle.com/datasets/brijbhushannanda1979/bigmart-sales-data
    creators: Kaggle user brijbhushannanda1979 (uploader)
  - name: BlackFriday
    fetch: openml/41540
    target: Purchase
    drop: [User_ID, Product_ID]
    role: pretrain
    url: https://www.openml.org/d/41540
    creators: Analytics Vidhya
  - name: BookSales
    fetch: kaggle/thedevastator/books-sales-and-ratings
    target: units sold
    drop: [index, Book Name, Author, gross sales, publisher revenue, sales rank]
    role: held_out
    url: https://www.kaggle.com/datasets/thedevastator/books-sales-and-ratings
    creators: Josh Murrey; uploaded by Kaggle user thedevastator
  - name: BrazilianHouses
    fetch: openml/44990
    target: total
    drop: [hoa, rent_amount, property_tax, fire_insurance]
    role: pretrain
    url: https://www.openml.org/d/44990
    creators: Rubens Junior (Kaggle)
  - name: CCPP
    fetch: uci/294
    target: PE
    role: pretrain
    url: https://archive.ics.uci.edu/dataset/294
    creators: Pinar Tufekci, Heysem Kaya
    license: CC BY 4.0
  - name: CONCRETE_COMPRESSIVE_STRENGTH
    fetch: uci/165
    target: Concrete compressive strength
    role: pretrain
    url: https://archive.ics.uci.edu/dataset/165
    creators: I-Cheng Yeh
    license: CC BY 4.0
  - name: CPMP-2015
    fetch: openml/41700
    target: runtime
    drop: [instance_id, repetition, runstatus]
    role: pretrain
    url: https://www.openml.org/d/41700
    creators: Kevin Tierney and Yuri Malitsky (ASlib)
  - name: CalHousing
    fetch: dcc/cal_housing.tgz
    target: medianHouseValue
    role: pretrain
    twins: [537_houses]
    url: https://www.dcc.fc.up.pt/~ltorgo/Regression/cal_housing.html
    creators: R. Kelley Pace, Ronald Barry
  - name: CapitalGain
    fetch: kaggle/wenruliu/adult-income-dataset
    target: capital-gain
    drop: [fnlwgt]
    role: pretrain
    url: https://www.kaggle.com/datasets/wenruliu/adult-income-dataset
    creators: Barry Becker and Ronny Kohavi
  - name: Cars
    fetch: kaggle/aishwaryamuthukumar/cars-dataset-audi-bmw-ford-hyundai-skoda-vw
    target: price
    role: pretrain
    url: https://www.kaggle.com/datasets/aishwaryamuthukumar/cars-dataset-audi-bmw-ford-hyundai-skoda-vw
    creators: Kaggle user aishwaryamuthukumar (uploader)
  - name: Co2Emission
    fetch: kaggle/debajyotipodder/co2-emission-by-vehicles/CO2 Emissions_Canada.csv
    target: CO2 Emissions(g/km)
    role: pretrain
    url: https://www.kaggle.com/datasets/debajyotipodder/co2-emission-by-vehicles
    creators: Kaggle user debajyotipodder (uploader)
  - name: Cps88Wages
    fetch: openml/44984
    target: wage
    role: pretrain
    url: https://www.openml.org/d/44984
    creators: H. J. Bierens and D. Ginther (2001), from the US Current Population Survey
  - name: Debutanizer
    fetch: openml/23516
    target: y
    role: held_out
    url: https://www.openml.org/d/23516
    creators: L. Fortuna, S. Graziani, A. Rizzo and M. G. Xibilia (2007)
  - name: DeltaElevators
    fetch: dcc/delta_elevators.tgz
    target: Se
    role: pretrain
    url: https://www.dcc.fc.up.pt/~ltorgo/Regression/delta_elevators.html
    creators: Rui Camacho
  - name: Diamonds
    fetch: openml/44979
    target: price
    role: pretrain
    twins: [GemstonePrice]
    url: https://www.openml.org/d/44979
    creators: Hadley Wickham (ggplot2)
  - name: Ele2
    fetch: keel/ele-2
    target: Y
    role: held_out
    url: https://sci2s.ugr.es/keel/category.php?cat=reg
    creators: unknown (distributed by the KEEL repository)
  - name: Energy_Efficiency
    fetch: uci/242
    target: Y1
    drop: [Y2]
    role: held_out
    url: https://archive.ics.uci.edu/dataset/242
    creators: Athanasios Tsanas, Angeliki Xifara
    license: CC BY 4.0
  - name: Fifa
    fetch: openml/45012
    target: wage_eur
    role: pretrain
    url: https://www.openml.org/d/45012
    creators: Stefano Leone (Kaggle), from sofifa.com
  - name: GemstonePrice
    fetch: kaggle/colearninglounge/gemstone-price-prediction/cubic_zirconia.csv
    target: price
    drop: ['Unnamed: 0']
    role: pretrain
    twins: [Diamonds]
    url: https://www.kaggle.com/datasets/colearninglounge/gemstone-price-prediction
    creators: Kaggle user colearninglounge (uploader)
  - name: GpuKernelPerformance
    fetch: kaggle/rupals/gpu-runtime
    target: Run1 (ms)  # the prepared copy has the mean of all four runs
    drop: [Run2 (ms), Run3 (ms), Run4 (ms)]
    role: held_out
    url: https://www.kaggle.com/datasets/rupals/gpu-runtime
    creators: Enrique G. Paredes and Rafael Ballester-Ripoll (University of Zurich)
  - name: GridStability
    fetch: openml/44973
    target: stab
    drop: [stabf]
    role: pretrain
    url: https://www.openml.org/d/44973
    creators: Vadim Arzamasov
  - name: HouseRent
    fetch: kaggle/iamsouravbanerjee/house-rent-prediction-dataset/House_Rent_Dataset.csv
    target: Rent
    drop: [Area Locality, Posted On]
    role: pretrain
    url: https://www.kaggle.com/datasets/iamsouravbanerjee/house-rent-prediction-dataset
    creators: Kaggle user iamsouravbanerjee (uploader)
  - name: Infrared_Thermography_Temperature
    fetch: uci/925
    target: aveOralF
    drop: [aveOralM]
    role: held_out
    url: https://archive.ics.uci.edu/dataset/925
    creators: Quanzeng Wang, Yangling Zhou, Pejman Ghassemi, Dwith Chenna, Michelle Chen, Jon Casamento, Joshua
      Pfefer, David McBride
  - name: Kinematics
    fetch: dcc/kinematics.tar.gz
    target: y
    role: held_out
    url: https://www.dcc.fc.up.pt/~ltorgo/Regression/kin.html
    creators: Zoubin Ghahramani (DELVE)
  - name: KingCountyHousing
    fetch: openml/44989
    target: price
    role: held_out
    url: https://www.openml.org/d/44989
    creators: harlfoxem (Kaggle), from King County sales records
  - name: LaptopPrice
    fetch: kaggle/gyanprakashkushwaha/laptop-price-prediction-cleaned-dataset
    target: Price
    role: pretrain
    url: https://www.kaggle.com/datasets/gyanprakashkushwaha/laptop-price-prediction-cleaned-dataset
    creators: Kaggle user gyanprakashkushwaha (uploader)
  - name: Laser
    fetch: keel/laser
    target: Output
    role: pretrain
    url: https://sci2s.ugr.es/keel/category.php?cat=reg
    creators: unknown (distributed by the KEEL repository)
  - name: LifeExpectancy
    fetch: kaggle/kumarajarshi/life-expectancy-who
    target: Life expectancy
    role: pretrain
    url: https://www.kaggle.com/datasets/kumarajarshi/life-expectancy-who
    creators: Kaggle user kumarajarshi (uploader)
  - name: LoanAmount
    fetch: kaggle/phileinsophos/predict-loan-amount-data/train.csv
    target: Loan Sanction Amount (USD)
    drop: [Customer ID, Name, Property ID]
    role: pretrain
    url: https://www.kaggle.com/datasets/phileinsophos/predict-loan-amount-data
    creators: Kaggle user phileinsophos (uploader)
  - name: MarketingCampaign
    fetch: kaggle
    target: Amount Collected
    drop: [Client ID, Unit Sold]
    role: pretrain
  - name: MedicalCost
    fetch: kaggle/mirichoi0218/insurance
    target: charges
    role: pretrain
    url: https://www.kaggle.com/datasets/mirichoi0218/insurance
    creators: Brett Lantz (Machine Learning with R)
  - name: MiamiHousing
    fetch: openml/44983
    target: SALE_PRC
    drop: [PARCELNO]
    role: held_out
    url: https://www.openml.org/d/44983
    creators: Steven C. Bourassa
  - name: Mortgage
    fetch: keel/mortgage
    target: 30Y-CMortgageRate
    role: pretrain
    twins: [Treasury]
    url: https://sci2s.ugr.es/keel/category.php?cat=reg
    creators: unknown (distributed by the KEEL repository)
  - name: NewsPopularity
    fetch: uci/332
    target: shares
    drop: [url]
    role: pretrain
    url: https://archive.ics.uci.edu/dataset/332
    creators: Kelwin Fernandes, Pedro Vinagre, Paulo Cortez, Pedro Sernadela
    license: CC BY 4.0
  - name: PRODUCTIVITY
    fetch: uci/597
    target: actual_productivity
    drop: [date]
    role: held_out
    url: https://archive.ics.uci.edu/dataset/597
    creators: Abdullah Al Imran, Md Shamsur Rahim, Tanvir Ahmed
    license: CC BY 4.0
  - name: Parkinsons_Telemonitoring
    fetch: uci/189
    target: total_UPDRS
    drop: [subject#, motor_UPDRS]
    role: pretrain
    url: https://archive.ics.uci.edu/dataset/189
    creators: Athanasios Tsanas, Max Little
    license: CC BY 4.0
  - name: Pole
    fetch: dcc/pol.tgz
    target: foo
    drop: [f1, f2, f3, f4, f10, f11, f12, f34, f35, f36, f37, f38, f39, f40, f41, f42, f43, f44, f45, f46, f47,
      f48]
    role: held_out
    url: https://www.dcc.fc.up.pt/~ltorgo/Regression/pole.html
    creators: Sholom Weiss, Nitin Indurkhya
  - name: ProteinTertiary
    fetch: openml/44963
    target: RMSD
    role: pretrain
    url: https://www.openml.org/d/44963
    creators: Prashant Singh Rana
  - name: PumaDyn32nh
    fetch: openml/44981
    target: thetadd6
    role: pretrain
    url: https://www.openml.org/d/44981
    creators: Zoubin Ghahramani (DELVE)
  - name: QsarFishToxicity
    fetch: openml/44970
    target: LC50
    role: pretrain
    url: https://archive.ics.uci.edu/dataset/504
    creators: Davide Ballabio, Matteo Cassotti, Viviana Consonni, Roberto Todeschini
    license: CC BY 4.0
  - name: RedWine
    fetch: openml/44972
    target: quality
    role: pretrain
    url: https://www.openml.org/d/44972
    creators: P. Cortez, A. Cerdeira, F. Almeida, T. Matos and J. Reis (2009)
  - name: Sarcos
    fetch: openml/44976
    target: V22
    drop: [V23, V24, V25, V26, V27, V28]
    role: pretrain
    url: https://www.openml.org/d/44976
    creators: Sethu Vijayakumar and Stefan Schaal
  - name: SaudiArabiaCars
    fetch: kaggle/turkibintalib/saudi-arabia-used-cars-dataset/UsedCarsSA_Clean_EN.csv
    target: Price
    drop: [Negotiable]
    role: held_out
    url: https://www.kaggle.com/datasets/turkibintalib/saudi-arabia-used-cars-dataset
    creators: Kaggle user turkibintalib (uploader)
  - name: SongPopularity
    fetch: kaggle/yasserh/song-popularity-dataset
    target: song_popularity
    drop: [song_name]
    role: held_out
    url: https://www.kaggle.com/datasets/yasserh/song-popularity-dataset
    creators: Kaggle user yasserh (uploader)
  - name: SpaceGa
    fetch: openml/507
    target: ln(VOTES/POP)
    role: held_out
    url: https://www.openml.org/d/507
    creators: R. Kelley Pace and Ronald Barry (1997)
  - name: Student_Performance
    fetch: uci/320
    target: G3
    drop: [G1, G2]
    role: pretrain
    url: https://archive.ics.uci.edu/dataset/320
    creators: Paulo Cortez, Alice Silva
    license: CC BY 4.0
  - name: Sulfur
    fetch: openml/23515
    target: y1
    role: pretrain
    url: https://www.openml.org/d/23515
    creators: L. Fortuna, S. Graziani, A. Rizzo and M. G. Xibilia (2007)
  - name: TETOUAN
    fetch: uci/849
    target: Zone 1 Power Consumption
    drop: [DateTime]
    role: pretrain
    url: https://archive.ics.uci.edu/dataset/849
    creators: Abdulwahed Salam, Abdelaaziz El Hibaoui
    license: CC BY 4.0
  - name: TitanicFare
    fetch: openml/41265
    target: Fare
    drop: [Passengerid]
    role: pretrain
    url: https://www.openml.org/d/41265
  - name: Treasury
    fetch: keel/treasury
    target: 1MonthCDRate
    role: pretrain
    twins: [Mortgage]
    url: https://sci2s.ugr.es/keel/category.php?cat=reg
    creators: unknown (distributed by the KEEL repository)
  - name: UberFare
    fetch: kaggle/yasserh/uber-fares-dataset
    target: fare_amount
    drop: ['Unnamed: 0', key, pickup_datetime]
    role: pretrain
    url: https://www.kaggle.com/datasets/yasserh/uber-fares-dataset
    creators: Kaggle user yasserh (uploader)
  - name: UsedCar
    fetch: kaggle/avikasliwal/used-cars-price-prediction/train-data.csv
    target: Price
    drop: ['Unnamed: 0']
    role: pretrain
    url: https://www.kaggle.com/datasets/avikasliwal/used-cars-price-prediction
    creators: Kaggle user avikasliwal (uploader)
  - name: Vehicle
    fetch: kaggle/nehalbirla/vehicle-dataset-from-cardekho/car details v4.csv
    target: Price
    role: held_out
    url: https://www.kaggle.com/datasets/nehalbirla/vehicle-dataset-from-cardekho
    creators: Kaggle user nehalbirla (uploader)
  - name: VideoGameSales
    fetch: kaggle/gregorut/videogamesales
    target: Global_Sales
    drop: [Rank, Name, NA_Sales, EU_Sales, JP_Sales, Other_Sales]
    role: pretrain
    url: https://www.kaggle.com/datasets/gregorut/videogamesales
    creators: Kaggle user gregorut (uploader)
  - name: VisualizingSoil
    fetch: openml/688
    target: track
    role: held_out
    url: https://www.openml.org/d/688
    creators: William S. Cleveland, Visualizing Data (1993)
  - name: WalmartSales
    fetch: kaggle/yasserh/walmart-dataset
    target: Weekly_Sales
    drop: [Date]
    role: pretrain
    url: https://www.kaggle.com/datasets/yasserh/walmart-dataset
    creators: Kaggle user yasserh (uploader)
  - name: WhiteWine
    fetch: openml/44971
    target: quality
    role: pretrain
    url: https://www.openml.org/d/44971
    creators: P. Cortez, A. Cerdeira, F. Almeida, T. Matos and J. Reis (2009)
  - name: Wind
    fetch: openml/503
    target: MAL
    role: pretrain
    twins: [503_wind]
    url: https://www.openml.org/d/503
    creators: J. Haslett and A. E. Raftery (1989)
    license: '"Permission granted for unlimited distribution" (StatLib file header)'
  - name: Wizmir
    fetch: keel/wizmir
    target: Mean_temperature
    role: pretrain
    url: https://sci2s.ugr.es/keel/category.php?cat=reg
    creators: unknown (distributed by the KEEL repository)
  - name: Yprop41
    fetch: openml/45032
    target: oz252
    role: held_out
    url: https://www.openml.org/d/45032
    creators: Jun Feng et al. (2003)
  - name: house_16H
    fetch: openml/574
    target: price
    role: pretrain
    twins: [218_house_8L]
    url: https://www.openml.org/d/574
    creators: DELVE, from the 1990 US Census

  # No target is known for these, so they are not fetched.
  - name: CampaignUplift
    fetch: kaggle
  - name: Fardamento
    fetch: openml/42545
    url: https://www.openml.org/d/42545
  - name: FpsBenchmark
    fetch: openml/44992
    url: https://www.openml.org/d/44992
  - name: IEEE80211aaGATS
    fetch: openml/43180
    url: https://www.openml.org/d/43180
  - name: KindleBooks
    fetch: kaggle
  - name: NASA-PHM2008
    fetch: openml/42821
    url: https://www.openml.org/d/42821
  - name: NewFuelCar
    fetch: openml/41506
    url: https://www.openml.org/d/41506
  - name: Sales
    fetch: openml/42183
    url: https://www.openml.org/d/42183
  - name: Transcoding
    fetch: uci/335
    url: https://archive.ics.uci.edu/dataset/335
  - name: ZurichDelays
    fetch: openml/42495
    url: https://www.openml.org/d/42495
